package hostfs

import (
	"os"
	"path"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Size returns the length of an entry's content. It is 0 for a blob that the store lacks.
func (f *FS) Size(e Entry) uint64 {
	if e.StoreName() == "" {
		return uint64(len(e.Content))
	}
	info, err := f.root.Stat("." + path.Join(f.Store, e.StoreName()))
	if err != nil {
		return 0
	}
	return uint64(info.Size()) //nolint:gosec // a size is not negative
}

// Free returns how many bytes root may still write in a resolved folder, which need not exist yet.
// It is false for a file system that does not tell.
func (f *FS) Free(dir string) (bytes uint64, known bool) {
	for dir != "/" && !f.Exists(dir) {
		dir = path.Dir(dir)
	}
	file, err := f.OpenFile(dir, os.O_RDONLY, 0)
	if err != nil {
		return 0, false
	}
	defer file.Close()
	var stat syscall.Statfs_t
	if err := syscall.Fstatfs(int(file.Fd()), &stat); err != nil || stat.Blocks == 0 {
		return 0, false
	}
	return stat.Bfree * uint64(stat.Bsize), true //nolint:gosec // nor is that of a block
}

// Touched returns when a path's inode last changed, which no package can date back. It is zero for an absent path.
func (f *FS) Touched(name string) time.Time {
	var stat unix.Stat_t
	if unix.Lstat(f.Dir()+name, &stat) != nil {
		return time.Time{}
	}
	return time.Unix(stat.Ctim.Unix())
}
