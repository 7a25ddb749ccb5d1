package modules

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// kindsInUse returns the kinds of the interfaces in every network namespace of the host at root.
func kindsInUse(root string) (kinds []string) {
	ofProcesses, _ := filepath.Glob(filepath.Join(root, "proc/[0-9]*/ns/net")) // the patterns are well formed
	named, _ := filepath.Glob(filepath.Join(root, "run/netns/*"))
	var seen []os.FileInfo
	for _, name := range slices.Concat(ofProcesses, named) {
		namespace, err := os.Stat(name)
		if err != nil || slices.ContainsFunc(seen, func(other os.FileInfo) bool { return os.SameFile(other, namespace) }) {
			continue
		}
		if links, err := dumpLinks(name); err == nil { // else the process has ended
			seen, kinds = append(seen, namespace), append(kinds, kindsOf(links)...)
		}
	}
	return kinds
}

// dumpLinks asks for a namespace's interfaces. Its thread stays locked, and so ends with the goroutine.
func dumpLinks(namespace string) (links []byte, err error) {
	file, err := os.Open(namespace)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		own, openErr := os.Open("/proc/thread-self/ns/net")
		if err = openErr; err != nil {
			return
		}
		defer own.Close()
		if err = unix.Setns(int(file.Fd()), unix.CLONE_NEWNET); err != nil {
			return
		}
		links, err = syscall.NetlinkRIB(unix.RTM_GETLINK, unix.AF_UNSPEC)
		_ = unix.Setns(int(own.Fd()), unix.CLONE_NEWNET) // the main thread is parked, not ended, and would keep the namespace alive
	}()
	<-done
	return links, err
}

func kindsOf(links []byte) (kinds []string) {
	messages, _ := syscall.ParseNetlinkMessage(links) // the kernel wrote them
	for _, message := range messages {
		attributes, _ := syscall.ParseNetlinkRouteAttr(&message)
		for _, a := range attributes {
			// The kind is the first of the attributes in IFLA_LINKINFO, if the interface has one.
			if a.Attr.Type&^unix.NLA_F_NESTED != unix.IFLA_LINKINFO || len(a.Value) <= unix.SizeofRtAttr {
				continue
			}
			if binary.NativeEndian.Uint16(a.Value[2:]) == unix.IFLA_INFO_KIND {
				kinds = append(kinds, unix.ByteSliceToString(a.Value[unix.SizeofRtAttr:]))
			}
		}
	}
	return kinds
}
