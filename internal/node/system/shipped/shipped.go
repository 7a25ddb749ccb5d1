// Package shipped tells what a host's packages have, or would have, put at a path.
package shipped

import (
	"bufio"
	"context"
	"crypto/md5"  //nolint:gosec // dpkg's choice
	"crypto/sha1" //nolint:gosec // an old rpm's
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
)

// A Digest is that of a package's file, in hex. Its length tells the algorithm.
type Digest string

// A File is one that an installed package has.
type File struct {
	Digest Digest
	// KeepsMode says that a new version takes the mode and owner of the file that it finds, as dpkg's conffiles do.
	KeepsMode bool
}

// SetAside holds the endings under which a package manager leaves its new version of a changed configuration file.
var SetAside = []string{".dpkg-dist", ".ucf-dist", ".rpmnew"}

// Matches reports whether content has the digest.
func (d Digest) Matches(content io.Reader) bool {
	for _, algorithm := range []func() hash.Hash{md5.New, sha1.New, sha256.New, sha512.New384, sha512.New} {
		if sum := algorithm(); 2*sum.Size() == len(d) {
			_, err := io.Copy(sum, content)
			return err == nil && hex.EncodeToString(sum.Sum(nil)) == string(d)
		}
	}
	return false
}

// An RPM runs the host's rpm.
type RPM func(ctx context.Context, args ...string) (string, error)

// Find returns those of some resolved paths that belong to a package. rpm may be nil. Beside an
// error, a path that is left out may belong to one too.
func Find(ctx context.Context, fs *hostfs.FS, rpm RPM, paths []string) (map[string]File, error) {
	s := search{fs: fs, wanted: map[string][]string{}, found: map[string]File{}}
	for _, name := range paths {
		s.wanted[path.Base(name)] = append(s.wanted[path.Base(name)], name)
	}
	switch {
	case len(paths) == 0:
		return s.found, nil
	case fs.Exists(dpkgStatus):
		return s.found, s.readDpkg()
	case !slices.ContainsFunc(rpmDatabases, fs.Exists):
		return s.found, errors.New("the host has no database of packages")
	case rpm == nil:
		return s.found, errors.New("only rpm reads its database")
	default:
		return s.found, s.askRPM(ctx, rpm, paths)
	}
}

type search struct {
	fs *hostfs.FS
	// wanted is by base name, since a package may name /bin/x for what is /usr/bin/x.
	wanted map[string][]string
	found  map[string]File
}

func (s search) offer(name string, file File) {
	candidates := s.wanted[path.Base(name)]
	if len(candidates) == 0 {
		return
	}
	if resolved, err := hostfs.Resolve(s.fs.Stat, name, false); err == nil && slices.Contains(candidates, resolved) {
		s.found[resolved] = file
	}
}

const (
	dpkgStatus = "/var/lib/dpkg/status"
	dpkgInfo   = "/var/lib/dpkg/info"
	// ucfHashes is for the configuration files that a package's scripts install, such as sshd_config.
	ucfHashes = "/var/lib/ucf/hashfile"
)

func (s search) readDpkg() error {
	dir, err := s.fs.Resolve(dpkgInfo)
	if err != nil {
		return err
	}
	names, err := s.fs.List(dir)
	for _, name := range names {
		if strings.HasSuffix(name, ".md5sums") {
			err = errors.Join(err, s.readSums(path.Join(dir, name), false))
		}
	}
	if s.fs.Exists(ucfHashes) {
		err = errors.Join(err, s.readSums(ucfHashes, true))
	}
	return errors.Join(err, s.readConffiles())
}

func (s search) readSums(file string, keepsMode bool) error {
	return s.eachLine(file, func(line string) {
		if digest, name, ok := strings.Cut(line, "  "); ok {
			s.offer(name, File{Digest: Digest(digest), KeepsMode: keepsMode})
		}
	})
}

// readConffiles reads the lines " PATH DIGEST" below "Conffiles:". One that ends in "obsolete" is shipped no more.
func (s search) readConffiles() error {
	within := false
	return s.eachLine(dpkgStatus, func(line string) {
		entry, continues := strings.CutPrefix(line, " ")
		if !continues {
			within = line == "Conffiles:"
		} else if at := strings.LastIndexByte(entry, ' '); within && at > 0 && len(entry[at+1:]) == 2*md5.Size {
			s.offer(entry[:at], File{Digest: Digest(entry[at+1:]), KeepsMode: true})
		}
	})
}

func (s search) eachLine(name string, do func(line string)) error {
	resolved, err := s.fs.Resolve(name)
	if err != nil {
		return err
	}
	file, err := s.fs.OpenFile(resolved, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	lines := bufio.NewScanner(file)
	lines.Buffer(nil, hostfs.MaxContent) // a field such as Provides can be long
	for lines.Scan() {
		do(lines.Text())
	}
	return lines.Err()
}

var rpmDatabases = []string{"/var/lib/rpm", "/usr/lib/sysimage/rpm"}

// askRPM asks path by path, since rpm lists all files of a package, and a runner keeps only so much.
// rpm fails for a path that no package has, and then says so.
func (s search) askRPM(ctx context.Context, rpm RPM, paths []string) (failure error) {
	for _, name := range paths {
		if _, known := s.found[name]; known {
			continue
		}
		out, err := rpm(ctx, "--query", "--queryformat", `[%{FILEDIGESTS} %{FILENAMES}\n]`, "--file", name)
		if err != nil && !unowned(out+err.Error()) {
			failure = errors.Join(failure, err)
		}
		for line := range strings.Lines(out) {
			if digest, name, ok := strings.Cut(strings.TrimSuffix(line, "\n"), " /"); ok && err == nil && digest != "" {
				s.offer("/"+name, File{Digest: Digest(digest)})
			}
		}
	}
	return failure
}

func unowned(said string) bool {
	return strings.Contains(said, "is not owned by any package") || strings.Contains(said, "No such file or directory")
}
