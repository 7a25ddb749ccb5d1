//go:build linux

package vm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/test/internal/rig"
)

const (
	sectorSize = 512
	// Flags of an entry in the log of writes, whose format is that of Linux's dm-log-writes.
	flushFlag, discardFlag = 1, 4
)

// A partition is a file system on the disk that guest/disk.sh makes.
type partition struct {
	mount      string
	start, end int64
}

var partitions = []partition{{"/boot", 1 << 20, 256 << 20}, {"", 512 << 20, 3 << 30}}

func partitionOf(name string) partition {
	if strings.HasPrefix(name, "/boot/") {
		return partitions[0]
	}
	return partitions[1]
}

// A Recording is a guest whose disk logs every write, so that one run shows what a power cut at each moment would have left.
type Recording struct {
	*Guest
}

// A Cut is the disk as it was when the guest asked for a flush.
type Cut struct {
	// Number counts the flushes.
	Number int
	// Files holds the contents of regular files by path, once the file system has replayed its own journal.
	Files map[string]string
}

// StartRecording is StartHost with a disk that logs its writes.
func StartRecording(t *testing.T) *Recording {
	t.Helper()
	m := &machine{dir: t.TempDir(), recorded: true}
	if err := os.WriteFile(m.path(writesFile), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	return &Recording{start(t, m)}
}

// Cuts ends the recording by cutting the power. It yields each state that the files at and below paths were in at a flush.
func (r *Recording) Cuts(paths ...string) iter.Seq[Cut] {
	return func(yield func(Cut) bool) {
		r.t.Helper()
		disk := r.rewind()
		byPartition, last := map[partition]map[string]string{}, map[string]string{}
		for number, written := range r.replay(disk) {
			files := map[string]string{}
			for _, p := range partitions {
				if written[p] || byPartition[p] == nil {
					byPartition[p] = r.readFiles(disk, p, paths)
				}
				maps.Copy(files, byPartition[p])
			}
			if !maps.Equal(files, last) && !yield(Cut{Number: number, Files: files}) {
				return
			}
			last = files
		}
	}
}

// BootAfter cuts the power, and boots the disk that a cut has left.
func (r *Recording) BootAfter(cut Cut) {
	r.t.Helper()
	disk := r.rewind()
	for number := range r.replay(disk) {
		if number == cut.Number {
			break
		}
	}
	r.check(r.machine.newDisk(r.ctx, disk, "raw"))
	r.PowerOn()
	r.WaitBoot("")
}

// rewind returns the path of a raw disk as it was when the recording began.
func (r *Recording) rewind() string {
	r.t.Helper()
	r.CutPower()
	r.machine.recorded = false
	snapshot, err := cachedSnapshot(r.ctx)
	r.check(err)
	disk := r.machine.path("replay.raw")
	r.command("qemu-img", "convert", "-O", "raw", filepath.Join(snapshot, diskFile), disk)
	return disk
}

// replay repeats the recorded writes on a disk. At each flush it yields its number and the partitions written since the last.
func (r *Recording) replay(diskPath string) iter.Seq2[int, map[partition]bool] {
	return func(yield func(int, map[partition]bool) bool) {
		log, err := os.Open(r.machine.path(writesFile))
		r.check(err)
		defer log.Close()
		disk, err := os.OpenFile(diskPath, os.O_WRONLY, 0)
		r.check(err)
		defer disk.Close()
		_, err = log.Seek(sectorSize, io.SeekStart) // past the log's header
		r.check(err)
		for number := 0; ; number++ {
			written, err := copyUntilFlush(disk, log)
			if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
				return
			}
			r.check(err)
			if !yield(number, written) {
				return
			}
		}
	}
}

func copyUntilFlush(disk io.WriterAt, log io.Reader) (written map[partition]bool, err error) {
	written = map[partition]bool{}
	for {
		var entry struct {
			Sector, Sectors, Flags int64
			_                      [sectorSize - 24]byte
		}
		if err := binary.Read(log, binary.LittleEndian, &entry); err != nil || entry.Flags&flushFlag != 0 {
			return written, err
		}
		if entry.Flags&discardFlag != 0 {
			continue
		}
		offset := entry.Sector * sectorSize
		if _, err := io.CopyN(io.NewOffsetWriter(disk, offset), log, entry.Sectors*sectorSize); err != nil {
			return nil, err
		}
		for _, p := range partitions {
			if p.start <= offset && offset < p.end {
				written[p] = true
			}
		}
	}
}

// readFiles replays a file system's journal, as a boot would, reads those of the paths that it holds, and takes the replay back.
func (r *Recording) readFiles(disk string, p partition, paths []string) map[string]string {
	r.t.Helper()
	dir, device := r.machine.path("cut"), fmt.Sprintf("%s?offset=%d", disk, p.start)
	undo := r.machine.path("undo")
	r.check(errors.Join(os.RemoveAll(dir), os.RemoveAll(undo), os.Mkdir(dir, 0o700)))
	r.command("e2fsck", "-y", "-E", "journal_only", "-z", undo, device)
	var requests strings.Builder
	for _, name := range paths {
		if partitionOf(name) == p {
			parent := filepath.Join(dir, path.Dir(name))
			r.check(os.MkdirAll(parent, 0o700))
			fmt.Fprintf(&requests, "rdump %q %q\n", strings.TrimPrefix(name, p.mount), parent)
		}
	}
	dump := exec.CommandContext(r.ctx, "debugfs", "-f", "-", device)
	dump.Stdin = strings.NewReader(requests.String())
	_, err := rig.Output(dump)
	r.check(err)
	r.command("e2undo", "-f", "-o", fmt.Sprint(p.start), undo, disk)

	files := map[string]string{}
	r.check(filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(name)
		files[strings.TrimPrefix(name, dir)] = string(content)
		return err
	}))
	return files
}

func (r *Recording) command(program string, args ...string) {
	r.t.Helper()
	_, err := rig.Output(exec.CommandContext(r.ctx, program, args...))
	r.check(err)
}
