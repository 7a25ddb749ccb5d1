package sync

import (
	"iter"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/render"
	"github.com/nodeseal/nodeseal/source"
)

// past names the commits that a source's nodes have, and may have had. It is zero if its overlay was never applied.
type past struct{ applied, baseline string }

// baselineOf is the one in the status, or else the commit that an earlier release left applied.
func baselineOf(src *v1alpha1.GitSource) *v1alpha1.Baseline {
	if src.Status.Baseline == nil && src.Status.LastAppliedRevision != "" {
		return &v1alpha1.Baseline{Revision: src.Status.LastAppliedRevision, Path: string(src.Spec.Path)}
	}
	return src.Status.Baseline
}

func pastOf(src *v1alpha1.GitSource) past {
	baseline := baselineOf(src)
	if baseline == nil || baseline.Path != string(src.Spec.Path) {
		return past{}
	}
	_, applied, _ := strings.Cut(src.Status.LastAppliedRevision, "sha1:")
	_, first, _ := strings.Cut(baseline.Revision, "sha1:")
	return past{applied: applied, baseline: first}
}

// history yields the applied commit and its ancestors, from the repository of a snapshot.
func (p past) history(repo *source.Snapshot) iter.Seq[render.Past] {
	return func(yield func(render.Past) bool) {
		found := false
		for commit, files := range repo.FirstParents(p.applied) {
			if found = true; commit == p.baseline {
				break
			}
			if !yield(render.Past{Files: files, Judged: commit != p.applied}) {
				return
			}
		}
		if !found {
			return // with nothing to compare, nothing is known to go back
		}
		for _, files := range repo.FirstParents(p.baseline) {
			if !yield(render.Past{Files: files}) {
				return
			}
		}
	}
}
