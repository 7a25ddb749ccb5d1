//go:build linux

// Package cluster runs a kubeadm cluster on one machine. Each node is a systemd,
// containerd and kubelet in namespaces, on a network that has no way out.
//
// A lab's whole state is its folder, so any process can attach to one that is up.
package cluster

import (
	"context"
	"crypto/rand"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/nodeseal/nodeseal/test/internal/rig"
)

// Patience bounds every wait. It allows for a machine under heavy load.
const Patience = 5 * time.Minute

// Nodes are the nodes that a lab starts with. The first is the control plane.
var Nodes = []string{"n1", "n2", "n3"}

var validName = regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,39}$`)

//go:embed scripts
var scripts embed.FS

// A Cluster is a lab that is up.
type Cluster struct {
	dir      string
	logf     func(format string, args ...any)
	cleanups []func() error
}

// Start brings up a lab with three Ready nodes and a Git server, reporting its steps to logf.
// The lab is removed by Close, or when this program ends in any way.
func Start(ctx context.Context, name string, logf func(format string, args ...any)) (*Cluster, error) {
	c, err := locate(name, logf)
	if err != nil {
		return nil, err
	}
	if err := checkMachine(ctx, filepath.Dir(c.dir)); err != nil {
		return nil, fmt.Errorf("the lab cannot run here: %w", err)
	}
	for _, step := range []func(context.Context) error{c.startHub, c.prepareLayers, c.serveFleet, c.createCluster} {
		if err := step(ctx); err != nil {
			return nil, errors.Join(err, c.Close())
		}
	}
	return c, nil
}

// Attach returns the lab that another program keeps up under name. Close leaves it up.
func Attach(name string, logf func(format string, args ...any)) (*Cluster, error) {
	c, err := locate(name, logf)
	if err != nil {
		return nil, err
	}
	lock, err := lockDir(c.dir, syscall.LOCK_NB)
	if err == nil {
		lock.Close()
	}
	if !errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, fmt.Errorf("no lab named %s is up", name)
	}
	if _, err := os.Stat(c.Path("ready")); err != nil {
		return nil, fmt.Errorf("the lab %s is still starting", name)
	}
	return c, nil
}

func locate(name string, logf func(format string, args ...any)) (*Cluster, error) {
	if !validName.MatchString(name) {
		return nil, fmt.Errorf("the lab's name %q must be up to 40 lower-case letters, digits and dashes", name)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	labs := filepath.Join(cache, "nodeseal", "labs")
	return &Cluster{dir: filepath.Join(labs, name), logf: logf}, os.MkdirAll(labs, 0o755)
}

// Close removes a lab that this program started.
func (c *Cluster) Close() error {
	var err error
	for _, cleanup := range slices.Backward(c.cleanups) {
		err = errors.Join(err, cleanup())
	}
	c.cleanups = nil
	return err
}

// Path returns the path of a file in the lab's folder.
func (c *Cluster) Path(elem ...string) string {
	return filepath.Join(append([]string{c.dir}, elem...)...)
}

// startHub hands the lab's folder and its lock to hub.sh, which outlives this program to remove them.
func (c *Cluster) startHub(ctx context.Context) error {
	lock, err := c.claim(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	log, err := os.Create(c.Path("hub.log"))
	if err != nil {
		return err
	}
	hub := exec.Command(c.Path("scripts", "hub.sh"))
	hub.Stdout, hub.Stderr, hub.ExtraFiles = log, log, []*os.File{lock}
	hub.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	lifeline, err := hub.StdinPipe()
	if err == nil {
		err = hub.Start()
	}
	if err != nil {
		return errors.Join(err, log.Close())
	}
	printed := func() []byte {
		text, _ := io.ReadAll(io.NewSectionReader(log, 0, 1<<16)) // only ever adds to another error
		return text
	}
	c.cleanups = append(c.cleanups, log.Close, func() error {
		lifeline.Close()
		if err := hub.Wait(); err != nil {
			return fmt.Errorf("remove the lab: %w\n%s", err, printed())
		}
		return nil
	})
	if err := Until(ctx, func(context.Context) error { _, err := os.Stat(c.Path("hub.ready")); return err }); err != nil {
		return fmt.Errorf("start the lab's network: %w\n%s", err, printed())
	}
	return nil
}

// claim removes what killed labs left, then makes this lab's folder and returns a lock on it.
func (c *Cluster) claim(ctx context.Context) (*os.File, error) {
	cgroups, err := ownCgroups()
	if err != nil {
		return nil, fmt.Errorf("the lab cannot run here: %w", err)
	}
	labs, name := filepath.Split(c.dir)
	all, err := lockDir(labs, 0)
	if err != nil {
		return nil, err
	}
	defer all.Close()
	if err := sweep(ctx, labs); err != nil {
		return nil, err
	}
	if err := os.Mkdir(c.dir, 0o700); errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("a lab named %s is already up: choose another name", name)
	} else if err != nil {
		return nil, err
	}
	files, err := fs.Glob(scripts, "scripts/*")
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		data, _ := scripts.ReadFile(file) // just listed
		if err := rig.WriteFile(c.Path(file), data); err != nil {
			return nil, err
		}
	}
	suffix := "/nodeseal-lab-" + name + "-" + rand.Text()[:6] + "\n"
	if err := rig.WriteFile(c.Path("cgroups"), []byte(strings.Join(cgroups, suffix)+suffix)); err != nil {
		return nil, err
	}
	return lockDir(c.dir, 0)
}

// sweep removes every lab whose hub is gone.
func sweep(ctx context.Context, labs string) error {
	entries, err := os.ReadDir(labs)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		dir := filepath.Join(labs, entry.Name())
		lock, err := lockDir(dir, syscall.LOCK_NB)
		if err != nil {
			continue // up, or removing itself
		}
		// A lab that lacks these files has no cgroups, or none any more.
		if complete(dir, "cgroups", "scripts/remove.sh", "scripts/common.sh") {
			_, err = rig.Output(exec.CommandContext(ctx, filepath.Join(dir, "scripts", "remove.sh")))
		} else {
			err = os.RemoveAll(dir)
		}
		lock.Close()
		if err != nil {
			return fmt.Errorf("remove the dead lab %s: %w", dir, err)
		}
	}
	return nil
}

func complete(dir string, files ...string) bool {
	return !slices.ContainsFunc(files, func(file string) bool {
		_, err := os.Stat(filepath.Join(dir, file))
		return err != nil
	})
}

func lockDir(dir string, flags int) (*os.File, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|flags); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// Until calls check until it returns nil. After Patience it gives up with check's last error.
func Until(ctx context.Context, check func(context.Context) error) error {
	return rig.Until(ctx, 200*time.Millisecond, Patience, check)
}
