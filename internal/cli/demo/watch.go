package demo

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/cli/demo/sandbox"
)

// patience bounds each wait. It allows for a machine under heavy load.
const patience = 3 * time.Minute

// watchNodes starts the one watch from which the history is taken, before any NodeConfig exists.
func (d *demo) watchNodes(ctx context.Context) error {
	watcher, err := sandbox.Follow(ctx, d.client, new(v1alpha1.NodeConfigList))
	if err != nil {
		return err
	}
	d.events = watcher.ResultChan()
	d.cleanups = append(d.cleanups, watcher.Stop)
	return nil
}

// await follows the cluster until done reports true.
func (d *demo) await(ctx context.Context, what string, done func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := d.follow(ctx, done)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("waited %s for %s\n%s", patience, what, d.diagnosis())
	}
	return err
}

// linger follows the cluster for longer than a soak, so that whatever was going to follow has begun.
func (d *demo) linger(ctx context.Context) error {
	end := time.Now().Add(2 * soak)
	return d.follow(ctx, func() bool { return time.Now().After(end) })
}

// follow records and shows what happens, until done reports true.
func (d *demo) follow(ctx context.Context, done func() bool) error {
	tick := time.NewTicker(100 * time.Millisecond)
	defer tick.Stop()
	for !done() {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case event, open := <-d.events:
			if !open {
				return errors.New("the watch on NodeConfigs ended")
			}
			if nc, ok := event.Object.(*v1alpha1.NodeConfig); ok {
				d.record(nc)
			}
		case <-tick.C:
			if err := d.poll(ctx); err != nil {
				return err
			}
			d.screen.showBoard(d.history, d.condition(v1alpha1.RolledOutCondition).Message)
		}
	}
	return nil
}

func (d *demo) record(nc *v1alpha1.NodeConfig) {
	before, now := phaseOf(d.nodes[nc.Name]), phaseOf(nc)
	if missedTurn(d.nodes[nc.Name], nc) {
		d.history, d.gap, before = append(d.history, step{nc.Name, applying}), true, applying
	}
	d.nodes[nc.Name] = nc
	// A node is ready with no commit while nothing has been rolled out.
	if now == before || now == applied && nc.Status.Commit == "" {
		return
	}
	d.history = append(d.history, step{nc.Name, now})
	switch now {
	case applied:
		d.screen.event(nc.Name, fmt.Sprintf("%s, on %s", d.screen.paint(green, "ready"), short(nc.Status.Commit)))
	case failed:
		d.screen.event(nc.Name, d.screen.paint(red, "failed")+": "+configApplied(nc).Message)
	case applying:
		if !d.screen.terminal { // there, the board shows it
			d.screen.event(nc.Name, "takes its turn")
		}
	case waiting:
	}
}

// poll reads the GitSource, logs what is new in it, and checks that no child has ended.
func (d *demo) poll(ctx context.Context) error {
	for name, child := range d.children {
		if err := child.Ended(); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	var source v1alpha1.GitSource
	if err := d.client.Get(ctx, client.ObjectKey{Name: sourceName}, &source); overloaded(err) {
		return nil
	} else if client.IgnoreNotFound(err) != nil {
		return err
	}
	if revision := source.Status.LastAppliedRevision; revision != d.source.LastAppliedRevision {
		d.screen.event("controller", "verified, rendered and applied "+short(revision))
	}
	d.source = source.Status
	complaint := ""
	if c := d.condition(v1alpha1.VerifiedCondition); c.Status == metav1.ConditionFalse {
		complaint = d.screen.paint(red, "refused") + ": " + c.Message
	} else if c := d.condition(v1alpha1.ReadyCondition); c.Status == metav1.ConditionFalse {
		complaint = d.screen.paint(red, "not applied") + ": " + c.Message
	}
	if complaint != "" && complaint != d.complaint {
		d.screen.event("controller", complaint)
	}
	d.complaint = complaint
	return nil
}

// overloaded reports whether an error is one that the API server gives on a busy machine, and that passes.
func overloaded(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return false
	}
	code := status.Status().Code
	return code == http.StatusTooManyRequests || code >= http.StatusInternalServerError
}

// rolledOut reports whether the GitSource and every NodeConfig say that the commit is done.
func (d *demo) rolledOut(commit string) func() bool {
	return func() bool {
		for _, node := range allNodes() {
			// A watch that lags may still show a node as it was before any commit.
			if phaseOf(d.nodes[node]) != applied || d.nodes[node].Status.Commit == "" {
				return false
			}
		}
		return strings.HasSuffix(d.source.LastRolledOutRevision, commit) && d.condition(v1alpha1.RolledOutCondition).Status == metav1.ConditionTrue
	}
}

func (d *demo) condition(conditionType string) metav1.Condition {
	return find(d.source.Conditions, conditionType)
}

func configApplied(nc *v1alpha1.NodeConfig) metav1.Condition {
	return find(nc.Status.Conditions, v1alpha1.ConfigAppliedCondition)
}

func find(conditions []metav1.Condition, conditionType string) metav1.Condition {
	if c := meta.FindStatusCondition(conditions, conditionType); c != nil {
		return *c
	}
	return metav1.Condition{}
}

// diagnosis says how things stand, since the logs go with the demo's folder.
func (d *demo) diagnosis() string {
	var text strings.Builder
	for _, c := range d.source.Conditions {
		fmt.Fprintf(&text, "GitSource: %s=%s: %s\n", c.Type, c.Status, c.Message)
	}
	for _, node := range allNodes() {
		if nc := d.nodes[node]; nc != nil && phaseOf(nc) != applied {
			fmt.Fprintf(&text, "%s: %s\n%s\n", node, configApplied(nc).Message, d.children[node].Tail(3))
		}
	}
	return text.String() + "The controller's log ends:\n" + d.children["controller"].Tail(15)
}

// short returns the short hash of a commit, or of a revision such as "main@sha1:<commit>" or "main@<commit>".
func short(revision string) string {
	return fmt.Sprintf("%.7s", revision[strings.LastIndexAny(revision, "@:")+1:])
}
