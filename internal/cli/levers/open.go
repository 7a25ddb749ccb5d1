package levers

import (
	"context"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/cli/inspect"
)

// Open lets drains and reboots start in a group for a time, and says how many nodes that concerns.
func Open(ctx context.Context, c client.Client, name string, length time.Duration) ([]string, error) {
	chosen, err := groups(ctx, c, []string{name})
	if err != nil {
		return nil, err
	}
	g := &chosen[0]
	// The count comes first, since nodes begin to go as soon as the window is open.
	pending, uncounted := inspect.ReadPending(ctx, c, name)
	until := time.Now().Add(length + time.Second - 1).UTC().Format(time.RFC3339)
	if err := annotateLiveGroup(ctx, c, g, v1alpha1.OpenUntilAnnotation, until); err != nil {
		return nil, err
	}
	outlook := countPending(pending)
	if uncounted != nil {
		outlook = "the nodes that will drain or reboot could not be counted: " + uncounted.Error()
	}
	done := []string{fmt.Sprintf("%s is open until %s; %s", name, until, outlook)}
	if len(g.Spec.Windows) == 0 {
		done = append(done, name+" has no windows, so it was open already")
	}
	return append(done, pausesUpTo(ctx, c, g)...), nil
}

func countPending(pending []inspect.Pending) string {
	reboots, unsure := 0, 0
	for _, p := range pending {
		if p.Needs == v1alpha1.Reboot {
			reboots++
		}
		if p.Unsure {
			unsure++
		}
	}
	var text string
	switch drains := len(pending) - reboots; {
	case len(pending) == 0:
		return "0 nodes will drain or reboot for the commits so far"
	case drains == 0:
		text = countNodes(reboots) + " will drain and reboot"
	case reboots == 0:
		text = countNodes(drains) + " will drain, with no reboot"
	default:
		text = fmt.Sprintf("%s will drain, and %d of them reboot", countNodes(len(pending)), reboots)
	}
	if unsure > 0 {
		text += fmt.Sprintf(", at most: %d have not tried the change yet", unsure)
	}
	return text
}

func countNodes(n int) string {
	if n == 1 {
		return "1 node"
	}
	return fmt.Sprintf("%d nodes", n)
}

// pausesUpTo has a line for each pause that keeps a group's nodes waiting, open or not.
func pausesUpTo(ctx context.Context, c client.Client, opened *v1alpha1.ApplyGroup) (lines []string) {
	all, _ := groups(ctx, c, nil) // the window is open without this advice
	for _, g := range all {
		ahead := g.Name == opened.Name || g.Order() < opened.Order()
		if ahead && g.Paused() && !g.Retired() {
			lines = append(lines, "nothing starts while "+g.Name+" is paused")
		}
	}
	return lines
}
