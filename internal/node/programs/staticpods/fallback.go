package staticpods

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/internal/node/draft"
)

// ErrNeverServed is in the chain of a probe's error if the new API server ended, each time, before
// it served. It has then stored nothing.
var ErrNeverServed = errors.New("the API server never served")

// neverServed marks an error, and leaves its text.
type neverServed struct{ error }

func (neverServed) Is(target error) bool { return target == ErrNeverServed }

func (w *watcher) markUnserved(err error) error {
	if w.pod.Name != APIServer || w.served {
		return err
	}
	return neverServed{err}
}

// endedEarly reports whether a whole log lacks the line that an API server writes before it stores anything.
func endedEarly(log []byte) bool {
	whole := len(log) > 0 && len(log) < logLimit
	return whole && !bytes.Contains(log, []byte("Serving securely on"))
}

// Redirect has the undoing of a plan prove the API server that fallback starts, in place of the one
// from before. It returns the restart that this takes, unless begun has it: the manifest may now be the
// same on both sides, with another file behind it.
func Redirect(p, fallback *draft.Plan, begun []draft.Step) []draft.Step {
	var pod Pod
	for _, e := range fallback.Expected(newSide.pod) {
		if e.Name != APIServer {
			continue
		}
		_ = json.Unmarshal([]byte(e.Value), &pod) // expect wrote it
		for i, old := range p.Expectations {
			if old.Topic == oldSide.pod && old.Name == APIServer {
				p.Expectations[i].Value = e.Value
			}
		}
	}
	if pod.Name == "" || slices.ContainsFunc(begun, restarts(APIServer)) {
		return nil
	}
	return []draft.Step{{Verb: "restart", Name: APIServer, Action: restart.Name, Stage: restart.Stage, Payload: json.RawMessage(encode(pod))}}
}

func restarts(component string) func(draft.Step) bool {
	return func(s draft.Step) bool { return s.Action == restart.Name && s.Name == component }
}

// FailsCheck reports whether a plan's API server answers, and names a failing readiness check that starts with prefix.
func FailsCheck(ctx context.Context, p *draft.Plan, prefix string) bool {
	ctx, cancel := context.WithTimeout(ctx, refusalLimit)
	defer cancel()
	return slices.ContainsFunc(p.Expected(newSide.api), func(e draft.Expectation) bool {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+e.Name+"/readyz?verbose", nil)
		if err != nil {
			return false
		}
		resp, err := transport.RoundTrip(req)
		if err != nil {
			return false
		}
		defer resp.Body.Close()
		checks, _ := io.ReadAll(io.LimitReader(resp.Body, 1<<20))
		return strings.Contains(string(checks), "[-]"+prefix)
	})
}
