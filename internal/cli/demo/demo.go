// Package demo runs Nodeseal on one machine, takes it through four commits, and checks each outcome.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

type demo struct {
	stage
	screen *screen

	events    <-chan watch.Event
	nodes     map[string]*v1alpha1.NodeConfig
	source    v1alpha1.GitSourceStatus
	complaint string

	// Each scene starts these afresh.
	history history
	// gap is set when the watch was listed anew and missed a turn, so that history lacks the true order.
	gap    bool
	before map[string]disk

	// broken is the node on which the bad commit failed.
	broken string
}

// Run plays the demo, and returns nil only if all that it shows has happened. With keep, everything then
// stays up until ctx ends. The controller and the agents are children that run this same executable.
func Run(ctx context.Context, out io.Writer, keep bool) error {
	if _, err := exec.LookPath("git"); err != nil {
		return errors.New("the demo needs git on the PATH")
	}
	ctrllog.SetLogger(logr.Discard())
	ctx = klog.NewContext(ctx, logr.Discard())

	d := &demo{screen: newScreen(out), nodes: map[string]*v1alpha1.NodeConfig{}}
	defer d.close()
	err := d.play(ctx)
	d.screen.update("", nil)
	switch {
	case err != nil && ctx.Err() != nil:
		return errors.New("interrupted")
	case err != nil:
		return err
	case keep:
		return d.stayUp(ctx)
	}
	fmt.Fprintln(out, "To look around and push commits of your own, run it with --keep.")
	return nil
}

func (d *demo) play(ctx context.Context) error {
	if err := d.setUp(ctx); err != nil {
		return err
	}
	for i, scene := range []struct {
		title string
		play  func(context.Context) error
	}{
		{"A signed commit reaches every node, control plane first", d.signedCommit},
		{"An unsigned commit is refused", d.unsignedCommit},
		{"A bad commit fails on one node and touches no other", d.badCommit},
		{"git revert puts it right", d.revert},
	} {
		var err error
		if d.before, err = d.readDisks(); err != nil {
			return err
		}
		d.history, d.gap = nil, false
		d.screen.heading(fmt.Sprintf("%d. %s", i+1, scene.title))
		if err := scene.play(ctx); err != nil {
			return fmt.Errorf("scene %d: %w", i+1, err)
		}
	}
	d.screen.heading(fmt.Sprintf("All four happened, in %.0f seconds.", time.Since(d.screen.start).Seconds()))
	return nil
}

func (d *demo) setUp(ctx context.Context) error {
	d.screen.heading("A cluster of 3 control-plane nodes and 6 workers, each node a directory")
	if err := d.makeFolders(); err != nil {
		return err
	}
	d.screen.event("demo", "starting etcd and kube-apiserver (downloaded once)")
	if err := d.startCluster(ctx); err != nil {
		return err
	}
	if err := d.startGit(ctx); err != nil {
		return err
	}
	d.screen.event("demo", "serving "+d.repoURL+"; the cluster trusts only alice's key")
	commit, err := d.publish(ctx, "Start from the example fleet", signed, nil)
	if err != nil {
		return err
	}
	d.screen.event("demo", "starting the controller and 9 agents")
	for _, step := range []func(context.Context) error{d.watchNodes, d.createSource, d.startNodeseal} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	if err := d.await(ctx, "the example fleet to roll out", d.rolledOut(commit)); err != nil {
		return err
	}
	for _, p := range pools {
		for _, node := range p.nodes {
			if group := d.nodes[node].Spec.ApplyGroup; group != p.group {
				return fmt.Errorf("%s is in the group %s, not %s", node, group, p.group)
			}
		}
	}
	return nil
}

const instructions = `The demo stays up until Ctrl-C, and shows below what your commits do. In another shell:

  export KUBECONFIG=%s
  alias kubectl=%s
  kubectl get gits,ag,nc,nci

  cd %s
  $EDITOR %s
  git commit -am 'Try something'    # signed, with ssh-keygen; add --no-gpg-sign to be refused
  git push

The nodes' files are in %s, and the logs in %s.

`

func (d *demo) stayUp(ctx context.Context) error {
	fmt.Fprintf(d.screen.out, instructions, quote(d.cluster.Kubeconfig), quote(quote(d.cluster.Kubectl)),
		quote(d.repo.dir), changeFile, d.path("nodes"), d.path("logs"))
	err := d.follow(ctx, func() bool { return false })
	d.screen.update("", nil)
	if ctx.Err() == nil {
		return err
	}
	return nil
}

// quote makes a path one word for a shell.
func quote(path string) string {
	if !strings.ContainsAny(path, " \t\n\"'`$&|;<>()[]{}*?!#~\\") {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}
