package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/text/printable"
	"github.com/nodeseal/nodeseal/render"
	"github.com/nodeseal/nodeseal/source"
)

// admit judges the refusals of an overlay for one host, as the controller does for a cluster.
// They stop neither a repair nor a change that only goes back.
func (f applyFlags) admit(cmd *cobra.Command, dir string, next *render.Result, node desired.Node, h *transaction.Host) error {
	if next.Refused() == nil {
		return nil
	}
	status, err := h.Status()
	if err != nil {
		return err
	}
	if status.Applied.Revision == "" {
		return next.Refused()
	}
	isOnHost := func(r *render.Result) bool {
		fleet, err := desired.Compile(r.Objects)
		return err == nil && fleet.For(node).Revision == status.Applied.Revision
	}
	if !isOnHost(next) {
		if err := f.admitRevert(cmd.Context(), dir, next, isOnHost); err != nil {
			return err
		}
	}
	for _, warning := range next.Excuses() {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning:", printable.Line(warning))
	}
	return nil
}

// admitRevert takes the newest commit that gives what the host has for the applied one.
func (f applyFlags) admitRevert(ctx context.Context, dir string, next *render.Result, isOnHost func(*render.Result) bool) error {
	const mostSearched = 100
	at, err := findOverlay(dir)
	if err != nil || !at.inGit {
		return next.Refused()
	}
	repo, err := source.OpenLocal(at.root)
	if err != nil {
		return next.Refused()
	}
	var history []render.Past
	for _, commit := range firstParents(repo, "HEAD") {
		history = append(history, render.Past{Files: commit.Files})
	}
	builder := render.Builder{Options: *f.limits}
	defer builder.Close()
	for i, past := range history[:min(len(history), mostSearched)] {
		if earlier, err := builder.Build(ctx, past.Files, at.path); err == nil && isOnHost(earlier) {
			return builder.Admit(ctx, next, at.path, slices.Values(history[i:]))
		}
	}
	return next.Refused()
}
