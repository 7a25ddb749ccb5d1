package hosttest

import (
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Picture holds all of a host's paths at one moment. It is what a kill at that moment would leave.
type Picture map[string]pictured

type pictured struct {
	mode    fs.FileMode
	content string
	// kept is another name of a file that is too large to copy, such as the program.
	kept string
}

// Picture returns the host as it is.
func (h *Host) Picture() Picture {
	const large = 1 << 20
	p := Picture{}
	h.Must(filepath.Walk(h.Root, func(name string, info fs.FileInfo, err error) error {
		if err != nil || name == h.Root {
			return err
		}
		e := pictured{mode: info.Mode()}
		switch {
		case info.Mode().Type() == fs.ModeSymlink:
			e.content, err = os.Readlink(name)
		case info.IsDir():
		case info.Size() > large:
			e.kept = fmt.Sprintf("%s-%d", h.Root, info.Size())
			_ = os.Link(name, e.kept) // an earlier picture may have done so
		default:
			e.content = h.Read(name[len(h.Root):])
		}
		p[name[len(h.Root):]] = e
		return err
	}))
	return p
}

// Restore makes the host as it was in a picture.
func (h *Host) Restore(p Picture) {
	have := h.Picture()
	for name, e := range have {
		if p[name] != e {
			h.Must(os.RemoveAll(h.At(name)))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p)) {
		e, at := p[name], h.At(name)
		if _, err := os.Lstat(at); err == nil {
			continue
		}
		switch {
		case e.mode.Type() == fs.ModeSymlink:
			h.Must(os.Symlink(e.content, at))
			continue
		case e.mode.IsDir():
			h.Must(os.Mkdir(at, e.mode))
		case e.kept != "":
			h.Must(os.Link(e.kept, at))
		default:
			h.Must(os.WriteFile(at, []byte(e.content), e.mode))
		}
		h.Must(os.Chmod(at, e.mode))
	}
}

// Content returns a small file's content, or "".
func (p Picture) Content(name string) string { return p[name].content }

// sum returns a text that two pictures share if a recovery could not tell them apart. With rough,
// it also passes over the leftovers of a write and the journal's copy, which a recovery only overwrites.
func (p Picture) sum(rough bool) string {
	boot := p.Content("/proc/sys/kernel/random/boot_id")
	var all strings.Builder
	for _, name := range slices.Sorted(maps.Keys(p)) {
		e, base := p[name], path.Base(name)
		leftover, copied := base == ".nodeseal-new", base == "journal.copy.json"
		switch {
		case rough && leftover, rough && copied, base == "boot_id":
		case leftover, base == "reserve":
			fmt.Fprintln(&all, name)
		case strings.HasPrefix(base, "journal."):
			fmt.Fprintln(&all, name, steady(strings.ReplaceAll(e.content, boot, "this boot")))
		default:
			fmt.Fprintln(&all, name, e)
		}
	}
	return all.String()
}

var varying = regexp.MustCompile(`^([A-Z2-7]{26}$|\d{4}-\d\d-\d\dT)`)

// steady takes the checksum, times and random ids out of a journal.
func steady(journal string) string {
	parts := strings.Split(journal, `"`)
	for i, part := range parts {
		isSum := i > 2 && parts[i-2] == "sha256"
		varies := len(part) >= 20 && varying.MatchString(part)
		if isSum || varies {
			parts[i] = ""
		}
	}
	return strings.Join(parts, `"`)
}

// Resume is the start of the transaction's process, as after a kill.
func (h *Host) Resume() { h.transact() }

var everyKill = flag.Bool("kills.all", false, "kill the recoveries from every kill of the work, not from a few")

// SweepKills kills work before each of its changes on disk, and runs every recovery from each such host.
// It kills recoveries in the same way: those from a few hosts that are spread over the work, or with
// -kills.all from each. Then check gets each different end. It returns the hosts that kills have left.
func (h *Host) SweepKills(work func(), recoveries []func(), check func()) (cuts []Picture) {
	const few = 4
	h.Helper()
	seen, ends := map[string]bool{}, map[string]Picture{}
	watch := func(do func(), rough bool) {
		h.beforeEachChange(do, func() {
			p := h.Picture()
			if sum := p.sum(rough); !seen[sum] {
				seen[sum], cuts = true, append(cuts, p)
			}
		})
	}
	watch(work, false)
	cuts = append(cuts, h.Picture())
	ofWork := len(cuts)
	for i := 0; i < len(cuts) && !h.Failed(); i++ {
		chosen := *everyKill || i%(ofWork/few+1) == ofWork/few/2
		for _, recovery := range recoveries {
			if h.Restore(cuts[i]); chosen && i < ofWork {
				watch(recovery, true)
			} else {
				recovery()
			}
			end := h.Picture()
			ends[end.sum(true)] = end
		}
	}
	for _, end := range ends {
		h.Restore(end)
		check()
	}
	h.Logf("%d kills of the work, %d of its recoveries, and %d different ends", ofWork, len(cuts)-ofWork, len(ends))
	return cuts
}

// beforeEachChange runs do on a thread that the kernel holds up at each system call that changes a
// path, until look has returned. The filter is that thread's alone, and ends with it.
func (h *Host) beforeEachChange(do, look func()) {
	listeners, done := make(chan int), make(chan struct{})
	wake, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	h.Must(err)
	defer unix.Close(wake)
	go func() {
		runtime.LockOSThread()
		defer close(done)
		defer unix.Write(wake, []byte{1, 0, 0, 0, 0, 0, 0, 1}) //nolint:errcheck // the counter has room
		listener := holdUpChanges()
		if listeners <- listener; listener >= 0 {
			do()
		}
	}()
	listener := <-listeners
	if listener < 0 {
		<-done
		h.Skip("this kernel does not let a test hold up its own system calls")
	}
	defer unix.Close(listener)
	for {
		//nolint:gosec // they are small
		ready := []unix.PollFd{{Fd: int32(wake), Events: unix.POLLIN}, {Fd: int32(listener), Events: unix.POLLIN}}
		if _, _ = unix.Poll(ready, -1); ready[0].Revents != 0 {
			<-done
			return
		} else if ready[1].Revents&unix.POLLIN != 0 {
			letPass(listener, look)
		}
	}
}

// holdUpChanges returns the listener for this thread's calls, or -1.
func holdUpChanges() int {
	calls := []uint32{
		unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2, unix.SYS_UNLINKAT, unix.SYS_MKDIRAT, unix.SYS_SYMLINKAT,
		unix.SYS_FCHMODAT, unix.SYS_FCHMODAT2, unix.SYS_FCHOWNAT,
	}
	filter := []unix.SockFilter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}} // the call's number
	for _, call := range calls {
		filter = append(filter,
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: call, Jf: 1},
			unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_USER_NOTIF})
	}
	filter = append(filter, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW})
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]} //nolint:gosec // it is short
	if unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != nil {
		return -1
	}
	//nolint:gosec // the call has no wrapper
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER,
		unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return -1
	}
	return int(fd) //nolint:gosec // it is small
}

// letPass ignores errors: a call that a signal has interrupted comes again.
func letPass(listener int, look func()) {
	var call struct {
		id uint64
		_  [72]byte
	}
	//nolint:gosec // the call has no wrapper
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&call)))
	if errno != 0 {
		return
	}
	look()
	answer := struct {
		id    uint64
		_     [12]byte
		flags uint32
	}{id: call.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
	//nolint:gosec // as above
	_, _, _ = unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&answer)))
}
