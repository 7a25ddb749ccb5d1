package decide

import (
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// lastTurn returns the number of the journal's last turn. It is false unless nc gave that turn.
func lastTurn(nc *v1alpha1.NodeConfig, f Facts) (int64, bool) {
	if f.Journal == nil {
		return 0, false
	}
	return numberOf(nc, f.Journal.Last)
}

// surprises reports whether the host has something that nc neither knows of nor has been told.
func surprises(nc *v1alpha1.NodeConfig, f Facts) bool {
	if number, ours := lastTurn(nc, f); ours {
		return number > nc.Status.StartedTurn
	}
	if f.Journal == nil || f.Journal.Applied.Revision == "" {
		return false
	}
	return f.Journal.Applied.Revision != nc.Status.Revision
}

// reportFound sets s.Found. In a store that is older than the host it also closes every turn that
// the host has had, so that none is taken up again and no id is used twice.
func reportFound(nc *v1alpha1.NodeConfig, s *v1alpha1.NodeConfigStatus, f Facts) {
	switch {
	case surprises(nc, f):
		s.Found = &v1alpha1.Found{Sources: f.Sources, Outline: f.Outline}
		if last := f.Journal.Last; last != nil && isTurn(last.ID) {
			s.Found.Turn = last.ID
		}
		if number, ours := lastTurn(nc, f); ours {
			s.Found.Rewound, s.FailingCheck = true, nil
			s.StartedTurn, s.Turn = number, max(s.Turn, number)
		}
	case s.Found == nil || f.Journal == nil:
	case s.Revision == nc.Spec.Revision && endedSinceFound(nc, s, f):
		s.Found = nil
	default:
		s.Found.Outline = f.Outline
	}
}

// endedSinceFound reports whether a turn has ended that nc gave after s.Found was set. One that was
// staged brings its revision long after its end, so the journal is asked too.
func endedSinceFound(nc *v1alpha1.NodeConfig, s *v1alpha1.NodeConfigStatus, f Facts) bool {
	if f.Ending {
		return true
	}
	number, ours := lastTurn(nc, f)
	return ours && number == nc.Spec.Turn && number == s.Turn && f.Journal.Last.ID != s.Found.Turn
}

// isTurn tells the id of a turn from that of "nodeseal apply".
func isTurn(id string) bool { return strings.Contains(id, "/") }

// KeepsSources reports whether the host must now remember spec.sources in place of f.Sources.
func KeepsSources(nc *v1alpha1.NodeConfig, f Facts) bool {
	if f.Journal == nil || nc.Status.Found != nil || surprises(nc, f) {
		return false
	}
	applied := f.Journal.Applied.Revision
	return applied != "" && applied == nc.Spec.Revision && !slices.Equal(f.Sources, nc.Spec.Sources)
}
