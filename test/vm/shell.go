//go:build linux

package vm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/nodeseal/nodeseal/test/internal/rig"
)

// ErrNoAnswer is the error of a script when the guest is down, or goes down before the script ends.
var ErrNoAnswer = errors.New("the guest does not answer")

// shell dials the guest's lab-shell.service. A guest that has booted again answers the next probe with a reset,
// and one that hangs is given up after two minutes.
var shell = net.Dialer{
	Timeout:         30 * time.Second,
	KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 2 * time.Second, Interval: 2 * time.Second, Count: 60},
}

// run runs a script in the guest and returns its standard output. The other end is serve-script in guest/files.txtar.
func (m *machine) run(ctx context.Context, script string, input io.Reader) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	conn, err := shell.DialContext(ctx, "tcp4", GuestIP+":23")
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrNoAnswer, err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	go func() {
		// A write that fails shows in the answer.
		_, _ = fmt.Fprintf(conn, "%d\n%s", len(script), script)
		if input != nil {
			_, _ = io.Copy(conn, input)
		}
		_ = conn.(*net.TCPConn).CloseWrite()
	}()
	data, err := io.ReadAll(conn)
	answer := string(data)
	end := strings.LastIndexByte(answer, 0)
	if end < 0 {
		return answer, fmt.Errorf("%s: %w", script, errors.Join(ErrNoAnswer, err, ctx.Err()))
	}
	output := answer[:end]
	if status, printed, _ := strings.Cut(answer[end+1:], "\n"); status != "0" {
		return output, fmt.Errorf("%s: exit status %s\n%s%s", script, status, output[max(0, len(output)-4000):], printed)
	}
	return output, nil
}

const printBootID = "read -r id </proc/sys/kernel/random/boot_id; printf %s $id"

// waitBoot waits until a boot other than old has reached multi-user.target, and returns its id.
func (m *machine) waitBoot(ctx context.Context, old string) (id string, err error) {
	err = rig.Until(ctx, pause, Patience, func(ctx context.Context) error {
		if id, err = m.run(ctx, printBootID, nil); err != nil {
			return err
		}
		if id == old {
			return errors.New("the guest has not rebooted")
		}
		// It waits for the end of the start-up, and fails if any unit has.
		id, err = m.run(ctx, "systemctl is-system-running --wait >&2 || systemctl is-active multi-user.target >&2; "+printBootID, nil)
		return err
	})
	return id, err
}
