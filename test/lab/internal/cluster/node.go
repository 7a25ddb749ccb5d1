//go:build linux

package cluster

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"time"

	"github.com/nodeseal/nodeseal/test/internal/rig"
)

var validNode = regexp.MustCompile(`^n[1-9]$`)

// NodeIP returns the address of a node: 10.77.0.11 for n1.
func NodeIP(node string) string { return "10.77.0.1" + node[1:] }

// Run runs a command on a node, as its root, and returns the standard output. It gives up after Patience.
func (c *Cluster) Run(ctx context.Context, node string, stdin io.Reader, command ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, c.Path("scripts", "on-node.sh"), append([]string{node}, command...)...)
	cmd.Stdin = stdin
	cmd.WaitDelay = 5 * time.Second // for a command whose children keep its output open
	return rig.Output(cmd)
}

// Boot powers a node on, a new one if the name is new, and waits for its systemd to finish starting.
func (c *Cluster) Boot(ctx context.Context, node string) error {
	if err := c.power(ctx, "on", node); err != nil {
		return err
	}
	return c.WaitBooted(ctx, node)
}

// WaitBooted waits for a node's systemd to finish starting. Units may have failed.
func (c *Cluster) WaitBooted(ctx context.Context, node string) error {
	err := Until(ctx, func(ctx context.Context) error {
		_, err := c.Run(ctx, node, nil, "systemctl", "is-active", "multi-user.target")
		return err
	})
	if err != nil {
		printed, _ := os.ReadFile(c.Path("nodes", node, "boot.log")) // only adds to the error
		return fmt.Errorf("boot %s: %w\n%s", node, err, printed)
	}
	return nil
}

// CutPower kills everything on a node at once. Unlike a real disk, the node's keeps writes that were not synced.
func (c *Cluster) CutPower(ctx context.Context, node string) error {
	return c.power(ctx, "off", node)
}

func (c *Cluster) power(ctx context.Context, state, node string) error {
	if !validNode.MatchString(node) {
		return fmt.Errorf("a node is named n1 to n9, not %q", node)
	}
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	_, err := rig.Output(exec.CommandContext(ctx, c.Path("scripts", "power.sh"), state, node))
	return err
}

// BootID returns the id of the node's present boot.
func (c *Cluster) BootID(ctx context.Context, node string) (string, error) {
	id, err := c.Run(ctx, node, nil, "cat", "/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(id), err
}

// WaitReady waits until the Node is Ready in the node's present boot.
func (c *Cluster) WaitReady(ctx context.Context, node string) error {
	return Until(ctx, func(ctx context.Context) error {
		id, err := c.BootID(ctx, node)
		if err != nil {
			return err
		}
		got, err := c.Kubectl(ctx, "", "get", "node", node, "--request-timeout=10s", `-o=jsonpath={.status.nodeInfo.bootID} {.status.conditions[?(@.type=="Ready")].status}`)
		if err == nil && got != id+" True" {
			err = fmt.Errorf("%s is in boot %s, and its Node has boot and Ready %q", node, id, got)
		}
		return err
	})
}

// LoadImages imports archives in the format of "docker save" into a node's containerd.
func (c *Cluster) LoadImages(ctx context.Context, node string, archives ...string) error {
	for _, path := range archives {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		_, err = c.Run(ctx, node, f, "ctr", "--namespace=k8s.io", "images", "import", "-")
		f.Close()
		if err != nil {
			return err
		}
	}
	return nil
}

// RunningNodes returns the nodes that have power.
func (c *Cluster) RunningNodes(ctx context.Context) []string {
	var running []string
	entries, _ := os.ReadDir(c.Path("nodes")) // no folder, no nodes
	for _, entry := range entries {
		if _, err := c.BootID(ctx, entry.Name()); err == nil {
			running = append(running, entry.Name())
		}
	}
	return running
}

// HasDisk reports whether a node has been booted and not removed.
func (c *Cluster) HasDisk(node string) bool { return complete(c.Path("nodes"), node) }
