//go:build !race

package render

import (
	"errors"
	"syscall"
	"time"
)

// executable names this very program, even after an upgrade has replaced its file.
func executable() (string, error) { return "/proc/self/exe", nil }

// confine has the kernel refuse this process any new file or socket, and memory that grows too
// fast for the watchdog. The margin is for what the runtime maps and does not use.
func confine(maxMemory int64) error {
	time.Sleep(time.Nanosecond) // the first timer makes the runtime open its poller
	const margin = 128 << 20
	return errors.Join(lower(syscall.RLIMIT_NOFILE, 0), lower(syscall.RLIMIT_DATA, uint64(maxMemory)+margin))
}

func lower(resource int, to uint64) error {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(resource, &limit); err != nil {
		return err
	}
	to = min(to, limit.Cur)
	return syscall.Setrlimit(resource, &syscall.Rlimit{Cur: to, Max: to})
}
