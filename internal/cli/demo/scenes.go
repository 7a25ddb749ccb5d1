package demo

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/schedule"
)

const (
	signed   = true
	unsigned = false
)

// publish writes files to the repository, commits and pushes.
func (d *demo) publish(ctx context.Context, message string, sign bool, files map[string]string) (string, error) {
	if err := writeFiles(d.repo.dir, files); err != nil {
		return "", err
	}
	commit, err := d.repo.publish(ctx, message, sign)
	if err != nil {
		return "", err
	}
	who, how := "alice", "signed"
	if !sign {
		who, how = "someone", "unsigned"
	}
	d.screen.event(who, fmt.Sprintf("pushed %s, %s: %s", short(commit), how, d.screen.paint(bold, message)))
	return commit, nil
}

func (d *demo) signedCommit(ctx context.Context) error {
	commit, err := d.publish(ctx, fmt.Sprintf("Raise maxPods to %d", raisedMaxPods), signed, change(raisedMaxPods, ""))
	if err != nil {
		return err
	}
	err = d.await(ctx, "the commit to roll out", func() bool {
		// The watch can lag behind the GitSource.
		return d.rolledOut(commit)() && len(d.history.nodes(applied)) == len(allNodes())
	})
	if err != nil {
		return err
	}
	controlPlane := pools[0].nodes
	if d.gap {
		d.screen.event("demo", "missed some turns, so only the times of the nodes' files show their order")
	} else if err := d.history.checkOrder(controlPlane, allNodes()); err != nil {
		return err
	} else {
		d.screen.proven("the control plane went one node at a time, and no worker began before it was done")
	}

	disks, err := d.readDisks()
	if err != nil {
		return err
	}
	const config = desired.KubeletConfigPath
	for node, disk := range disks {
		if err := disk.checkMaxPods(raisedMaxPods); err != nil {
			return fmt.Errorf("%s: %w", node, err)
		}
		if touched := disk.touchedSince(d.before[node]); !slices.Equal(touched, []string{config}) {
			return fmt.Errorf("%s wrote %v, want only %s", node, touched, config)
		}
		for _, first := range controlPlane {
			if !slices.Contains(controlPlane, node) && disk[config].modified.Before(disks[first][config].modified) {
				return fmt.Errorf("%s wrote %s before %s did", node, config, first)
			}
		}
	}
	d.screen.proven("all 9 nodes have maxPods: %d in %s, and wrote no other file", raisedMaxPods, config)
	return nil
}

func (d *demo) unsignedCommit(ctx context.Context) error {
	good := d.source.LastAppliedRevision
	commit, err := d.publish(ctx, "Lower maxPods to 1", unsigned, change(1, ""))
	if err != nil {
		return err
	}
	err = d.await(ctx, "the commit to be refused", func() bool {
		verified := d.condition(v1alpha1.VerifiedCondition)
		return verified.Status == metav1.ConditionFalse && strings.Contains(verified.Message, short(commit))
	})
	if err != nil {
		return err
	}
	if err := d.linger(ctx); err != nil {
		return err
	}
	if d.source.LastAppliedRevision != good {
		return fmt.Errorf("the cluster moved to %s", d.source.LastAppliedRevision)
	}
	if err := d.checkUntouched(""); err != nil {
		return err
	}
	d.screen.proven("the cluster stays on %s: no node had a turn, and no file was written", short(good))

	if _, err := d.repo.git(ctx, "", "reset", "--hard", "HEAD^"); err != nil {
		return err
	}
	if _, err := d.repo.push(ctx); err != nil {
		return err
	}
	d.screen.event("alice", "dropped "+short(commit)+" from the branch")
	return d.await(ctx, "the branch to verify again", func() bool {
		return d.condition(v1alpha1.VerifiedCondition).Status == metav1.ConditionTrue
	})
}

func (d *demo) badCommit(ctx context.Context) error {
	const path = plainFile + "/notice"
	message := fmt.Sprintf("Raise maxPods to %d and add %s", 2*raisedMaxPods, path)
	if _, err := d.publish(ctx, message, signed, change(2*raisedMaxPods, path)); err != nil {
		return err
	}
	err := d.await(ctx, "a node to fail and the rollout to halt", func() bool {
		failures, rollout := d.history.nodes(failed), d.condition(v1alpha1.RolledOutCondition)
		return len(failures) > 0 && rollout.Reason == string(schedule.ReasonHalted) && strings.Contains(rollout.Message, failures[0])
	})
	if err != nil {
		return err
	}
	d.broken = d.history.nodes(failed)[0]
	d.screen.event("controller", d.condition(v1alpha1.RolledOutCondition).Message)
	if err := d.linger(ctx); err != nil {
		return err
	}
	if c := configApplied(d.nodes[d.broken]); c.Reason != v1alpha1.RolledBackReason || !strings.Contains(c.Message, plainFile) {
		return fmt.Errorf("%s does not report a rollback because of %s: %s: %s", d.broken, path, c.Reason, c.Message)
	}
	if err := d.checkUntouched(d.broken); err != nil {
		return err
	}
	d.screen.proven("%s has none of the commit, not even maxPods: its files are as they were", d.broken)
	d.screen.proven("the other 8 nodes had no turn and wrote no file")
	return nil
}

func (d *demo) revert(ctx context.Context) error {
	bad := short(d.source.LastAppliedRevision)
	if _, err := d.repo.git(ctx, "", "revert", "--no-commit", "HEAD"); err != nil {
		return err
	}
	commit, err := d.publish(ctx, "Revert "+bad, signed, nil)
	if err != nil {
		return err
	}
	if err := d.await(ctx, "the revert to roll out", d.rolledOut(commit)); err != nil {
		return err
	}
	if err := d.checkUntouched(d.broken); err != nil {
		return err
	}
	d.screen.proven("%s is rolled out and all 9 nodes are ready; the 8 that never had %s needed no turn", short(commit), bad)
	return nil
}

// checkUntouched checks that in this scene no node had a turn or wrote a file,
// but for one, whose files must have ended as they began.
func (d *demo) checkUntouched(except string) error {
	disks, err := d.readDisks()
	if err != nil {
		return err
	}
	for _, node := range d.history.nodes(applying) {
		if node != except {
			return fmt.Errorf("%s had a turn", node)
		}
	}
	for node, disk := range disks {
		paths := disk.touchedSince(d.before[node])
		if node == except {
			paths = disk.changedSince(d.before[node])
		}
		if len(paths) > 0 {
			return fmt.Errorf("%s changed %s", node, strings.Join(paths, ", "))
		}
	}
	return nil
}
