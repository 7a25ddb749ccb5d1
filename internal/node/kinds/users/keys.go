package users

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
)

// A user controls all that is in a home, and may swap a part of a path for a link at any moment. So
// this file opens each part from the one above it, and never by a whole path.

const (
	keysDir  = ".ssh"
	keysFile = "authorized_keys"
	keysTemp = ".authorized_keys.nodeseal"
	// maxKeys bounds what a user can make root read.
	maxKeys = 1 << 20
)

// keysPath returns where an account's keys are. Only root's links lead to the home, as /home may be one.
func keysPath(host *hostfs.FS, a account) (string, error) {
	home, err := hostfs.Resolve(func(name string) (hostfs.Entry, error) {
		e, err := host.Stat(name)
		if e.Type != hostfs.Symlink {
			return e, err
		}
		if parent, _ := host.Stat(path.Dir(name)); e.UID > 0 || parent.UID > 0 {
			return e, notPlain(name)
		}
		return e, err
	}, a.Home, true)
	return path.Join(home, keysDir, keysFile), err
}

func notPlain(name string) error {
	return fmt.Errorf("%s is a link or otherwise not plain, and SSH keys are not written through it", name)
}

func openAt(dir *os.File, name string, flags int, mode uint32) (*os.File, error) {
	full := path.Join(dir.Name(), name)
	fd, err := unix.Openat(int(dir.Fd()), name, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, mode)
	switch {
	case errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENOTDIR):
		return nil, notPlain(full)
	case err != nil:
		return nil, fmt.Errorf("%s: %w", full, err)
	}
	return os.NewFile(uintptr(fd), full), nil
}

// openKeysDir opens ~/.ssh. With create, it makes that and the home for the user if they are missing.
func openKeysDir(host *hostfs.FS, a account, create bool) (*os.File, error) {
	file, err := keysPath(host, a)
	if err != nil {
		return nil, err
	}
	return openDir(host, path.Dir(file), a, create)
}

// openDir opens a folder through no link. With create, it makes the last two parts for a if they are missing.
func openDir(host *hostfs.FS, name string, a account, create bool) (*os.File, error) {
	fd, err := unix.Open(host.Dir(), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	dir, parts := os.NewFile(uintptr(fd), "/"), strings.FieldsFunc(name, func(r rune) bool { return r == '/' })
	for i, part := range parts {
		made := create && i >= len(parts)-2 && unix.Mkdirat(int(dir.Fd()), part, 0o700) == nil
		next, err := openAt(dir, part, unix.O_RDONLY|unix.O_DIRECTORY, 0)
		dir.Close()
		if err != nil {
			return nil, err
		}
		if dir = next; made {
			if err := dir.Chown(a.UID, a.GID); err != nil {
				return nil, errors.Join(err, dir.Close())
			}
		}
	}
	return dir, nil
}

// readKeys returns the lines of an account's authorized_keys, and none if it has no such file.
func readKeys(host *hostfs.FS, a account) ([]string, error) {
	dir, err := openKeysDir(host, a, false)
	var lines []string
	if err == nil {
		defer dir.Close()
		lines, _, err = readKeysIn(dir)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return lines, err
}

func readKeysIn(dir *os.File) (lines []string, stat unix.Stat_t, err error) {
	file, err := openAt(dir, keysFile, unix.O_RDONLY, 0)
	if err != nil {
		return nil, stat, err
	}
	defer file.Close()
	if err := unix.Fstat(int(file.Fd()), &stat); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG || stat.Nlink > 1 {
		return nil, stat, notPlain(file.Name())
	}
	lines, err = readLines(file)
	return lines, stat, err
}

// readKeysThroughLinks returns the lines that sshd would find. The user chooses the file, so they
// must never be shown or copied, and no device or file of the kernel is opened, as that can have effects.
func readKeysThroughLinks(host *hostfs.FS, a account) ([]string, error) {
	name, err := host.Resolve(path.Join(a.Home, keysDir, keysFile))
	if err != nil {
		return nil, err
	}
	if e, err := host.Stat(name); err != nil || e.Type != hostfs.File {
		return nil, err // sshd takes keys only from a regular file
	}
	if strings.HasPrefix(name, "/proc/") || strings.HasPrefix(name, "/sys/") {
		return nil, notPlain(name)
	}
	dir, err := openDir(host, path.Dir(name), a, false)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	file, err := openAt(dir, path.Base(name), unix.O_RDONLY, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readLines(file)
}

func readLines(file *os.File) (lines []string, err error) {
	text, err := io.ReadAll(io.LimitReader(file, maxKeys+1))
	if len(text) > maxKeys {
		return nil, fmt.Errorf("%s is larger than %d MiB", file.Name(), maxKeys>>20)
	}
	for line := range strings.Lines(string(text)) {
		lines = append(lines, strings.TrimSuffix(line, "\n"))
	}
	return lines, err
}

func hasKey(lines []string, key string) bool {
	return slices.ContainsFunc(lines, func(line string) bool { return strings.TrimSpace(line) == key })
}

// editKeys adds and drops lines of authorized_keys. A file that is left empty is removed.
func editKeys(host *hostfs.FS, a account, add, drop []string) error {
	dir, err := openKeysDir(host, a, len(add) > 0)
	if errors.Is(err, fs.ErrNotExist) && len(add) == 0 {
		return nil
	} else if err != nil {
		return err
	}
	defer dir.Close()
	have, stat, err := readKeysIn(dir)
	uid, gid, mode := int(stat.Uid), int(stat.Gid), fs.FileMode(stat.Mode).Perm()
	if errors.Is(err, fs.ErrNotExist) {
		uid, gid, mode = a.UID, a.GID, 0o600
	} else if err != nil {
		return err
	}
	lines := slices.DeleteFunc(slices.Clone(have), func(line string) bool { return slices.Contains(drop, strings.TrimSpace(line)) })
	for _, key := range add {
		if !hasKey(lines, key) {
			lines = append(lines, key)
		}
	}
	fd := int(dir.Fd())
	switch {
	case slices.Equal(lines, have):
		return nil
	case len(lines) == 0:
		return unix.Unlinkat(fd, keysFile, 0)
	}
	_ = unix.Unlinkat(fd, keysTemp, 0) // left by an interrupted write
	file, err := openAt(dir, keysTemp, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(strings.Join(lines, "\n") + "\n")
	if err := errors.Join(err, file.Chmod(mode), file.Chown(uid, gid), file.Sync(), file.Close()); err != nil {
		return err
	}
	return errors.Join(unix.Renameat(fd, keysTemp, fd, keysFile), dir.Sync())
}
