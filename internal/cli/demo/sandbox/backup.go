package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// A Backup is a copy of etcd's data. It goes with its Cluster.
type Backup struct{ dir string }

// Backup copies etcd's data. It stops etcd meanwhile, so requests may fail for a moment.
func (c *Cluster) Backup(ctx context.Context) (Backup, error) {
	dir, err := c.tempDir("")
	if err != nil {
		return Backup{}, err
	}
	c.etcd.Kill()
	if err := errors.Join(os.CopyFS(dir, os.DirFS(c.etcdData())), c.restartEtcd()); err != nil {
		return Backup{}, fmt.Errorf("back etcd up: %w", err)
	}
	return Backup{dir}, wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, startTimeout, false, func(ctx context.Context) (bool, error) {
		return c.ready(ctx), c.etcd.Ended()
	})
}

// Restore puts a Backup in the place of etcd's data, and returns when a new API server is ready on the
// same port. Resource versions go back too, as after "etcdutl snapshot restore" with no flags.
func (c *Cluster) Restore(ctx context.Context, backup Backup) error {
	c.apiserver.Kill()
	c.etcd.Kill()
	member := filepath.Join(c.etcdData(), "member")
	if err := errors.Join(os.RemoveAll(member), os.CopyFS(c.etcdData(), os.DirFS(backup.dir)), c.restartEtcd()); err != nil {
		return fmt.Errorf("restore etcd: %w", err)
	}
	return c.RestartAPIServer(ctx)
}

func (c *Cluster) etcdData() string { return strings.TrimPrefix(c.etcd.cmd.Args[1], "--data-dir=") }

func (c *Cluster) restartEtcd() error {
	etcd, err := c.run(c.etcd.cmd.Path, c.etcd.cmd.Args[1:]...)
	if err == nil {
		c.etcd = etcd
	}
	return err
}
