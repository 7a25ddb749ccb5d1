package hostfs

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// maxXattr is the kernel's bound on one value, and on the list of names.
const maxXattr = 64 << 10

// inheriting returns e with the extended attributes of the file that it replaces over its own.
func (e Entry) inheriting(replaced Entry) Entry {
	all := map[string][]byte{}
	maps.Copy(all, e.Xattrs)
	maps.Copy(all, replaced.Xattrs)
	e.Xattrs = all
	return e
}

func readXattrs(file string) (map[string][]byte, error) {
	if size, err := unix.Llistxattr(file, nil); err != nil || size == 0 {
		return nil, unlessOutOfReach(err)
	}
	buffer := make([]byte, maxXattr)
	n, err := unix.Llistxattr(file, buffer)
	if err != nil || n == 0 {
		return nil, unlessOutOfReach(err)
	}
	all := map[string][]byte{}
	for name := range strings.SplitSeq(strings.TrimSuffix(string(buffer[:n]), "\x00"), "\x00") {
		if name == "security.ima" || name == "security.evm" {
			continue // they vouch for one content and one inode
		}
		if n, err := unix.Lgetxattr(file, name, buffer); err == nil {
			all[name] = bytes.Clone(buffer[:n])
		} else if unlessOutOfReach(err) != nil {
			return nil, fmt.Errorf("read the attribute %s: %w", name, err)
		}
	}
	return all, nil
}

func writeXattrs(file *os.File, all map[string][]byte) error {
	for name, value := range all {
		if err := unlessOutOfReach(unix.Fsetxattr(int(file.Fd()), name, value, 0)); err != nil {
			return fmt.Errorf("set the attribute %s: %w", name, err)
		}
	}
	return nil
}

// unlessOutOfReach drops the error for an attribute that the file system or the user cannot have,
// or that has just gone. That must not stop a file from being put back.
func unlessOutOfReach(err error) error {
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENODATA) {
		return nil
	}
	return err
}
