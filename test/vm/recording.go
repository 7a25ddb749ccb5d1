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

// Cuts ends the recording by cutting the power. It returns each state that the files at and below paths were in at a flush.
func (r *Recording) Cuts(paths ...string) (cuts []Cut) {
	r.t.Helper()
	// E2fsck cannot undo its work on a file system that starts within a file, so each gets its own.
	disk, images := r.rewind(), map[partition]*os.File{}
	for _, p := range partitions {
		name := r.machine.path(fmt.Sprint("partition-", p.start))
		source := fmt.Sprintf("driver=raw,offset=%d,size=%d,file.filename=%s", p.start, p.end-p.start, disk)
		r.command("qemu-img", "convert", "-O", "raw", "--image-opts", source, name)
		images[p] = r.open(name)
	}
	read, last := map[partition]map[string]string{}, map[string]string{}
	write := func(offset int64, data io.Reader) (err error) {
		for p, image := range images {
			if p.start <= offset && offset < p.end {
				delete(read, p)
				_, err = io.Copy(io.NewOffsetWriter(image, offset-p.start), data)
			}
		}
		return err
	}
	for number := range r.replay(write) {
		files := map[string]string{}
		for p, image := range images {
			if read[p] == nil {
				read[p] = r.readFiles(image.Name(), p, paths)
			}
			maps.Copy(files, read[p])
		}
		if !maps.Equal(files, last) {
			cuts, last = append(cuts, Cut{Number: number, Files: files}), files
		}
	}
	return cuts
}

// BootAfter cuts the power, and boots the disk that a cut has left.
func (r *Recording) BootAfter(cut Cut) {
	r.t.Helper()
	disk := r.open(r.rewind())
	write := func(offset int64, data io.Reader) error {
		_, err := io.Copy(io.NewOffsetWriter(disk, offset), data)
		return err
	}
	for number := range r.replay(write) {
		if number == cut.Number {
			break
		}
	}
	r.check(r.machine.newDisk(r.ctx, disk.Name(), "raw"))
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

func (r *Recording) open(name string) *os.File {
	r.t.Helper()
	file, err := os.OpenFile(name, os.O_RDWR, 0)
	r.check(err)
	r.t.Cleanup(func() { file.Close() })
	return file
}

// replay hands each recorded write to write, and yields the number of each flush.
func (r *Recording) replay(write func(offset int64, data io.Reader) error) iter.Seq[int] {
	return func(yield func(int) bool) {
		log := r.open(r.machine.path(writesFile))
		at := int64(sectorSize) // past the log's header
		for flushes := 0; ; {
			var entry struct{ Sector, Sectors, Flags int64 }
			err := binary.Read(io.NewSectionReader(log, at, sectorSize), binary.LittleEndian, &entry)
			if errors.Is(err, io.EOF) {
				return
			}
			r.check(err)
			at += sectorSize
			switch {
			case entry.Flags&flushFlag != 0:
				if flushes++; !yield(flushes) {
					return
				}
			case entry.Flags&discardFlag == 0:
				size := entry.Sectors * sectorSize
				r.check(write(entry.Sector*sectorSize, io.NewSectionReader(log, at, size)))
				at += size
			}
		}
	}
}

// readFiles replays a file system's journal, as a boot would, reads those of the paths that it holds, and takes the replay back.
func (r *Recording) readFiles(image string, p partition, paths []string) map[string]string {
	r.t.Helper()
	dir, undo := r.machine.path("cut"), r.machine.path("undo")
	r.check(errors.Join(os.RemoveAll(dir), os.RemoveAll(undo), os.Mkdir(dir, 0o700)))
	r.command("e2fsck", "-y", "-E", "journal_only", "-z", undo, image)
	var requests strings.Builder
	for _, name := range paths {
		if partitionOf(name) == p {
			parent := filepath.Join(dir, path.Dir(name))
			r.check(os.MkdirAll(parent, 0o700))
			fmt.Fprintf(&requests, "rdump %q %q\n", strings.TrimPrefix(name, p.mount), parent)
		}
	}
	dump := exec.CommandContext(r.ctx, "debugfs", "-f", "-", image)
	dump.Stdin = strings.NewReader(requests.String())
	_, err := rig.Output(dump)
	r.check(err)
	r.command("e2undo", undo, image)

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
