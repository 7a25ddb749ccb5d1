package transaction

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/programs/staticpods"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

// The transaction has no credentials, so it asks the agent what the cluster sees. It leaves a
// random word in questionFile, and the agent answers with that word and a Sighting made after it.
const (
	questionFile = "/run/nodeseal-question"
	answerFile   = "/run/nodeseal-answer"
)

// answerPause is the least time between answers, each of which takes a new connection.
const answerPause = 100 * time.Millisecond

// A Sighting is the node as the API server shows it over a new connection.
type Sighting struct {
	// Pressure names the Node's pressure conditions that are true.
	Pressure []string `json:"pressure,omitempty"`
	// Heartbeat is when the kubelet last renewed its lease, by the node's own clock. It is zero if
	// that is not known, or so long ago that the kubelet counts as cut off.
	Heartbeat time.Time `json:"heartbeat,omitzero"`
}

type answer struct {
	Question string   `json:"question"`
	Sighting Sighting `json:"sighting"`
	Error    string   `json:"error,omitempty"`
}

func (h *Host) clusterProbe(before Sighting, t draft.Trial) draft.Probe {
	question, asked := rand.Text(), time.Now()
	askErr := h.post(questionFile, []byte(question))
	newKubelet := t.Booted || t.Plan.Restarted(systemd.Kubelet)
	probe := draft.Probe{Name: "cluster", Required: true, Check: func(ctx context.Context) error {
		var a answer
		text, _ := h.FS.ReadFile(answerFile)
		switch {
		case askErr != nil:
			return draft.Hopeless{Err: askErr}
		case json.Unmarshal(text, &a) != nil || a.Question != question:
			return errors.New("the agent has not reached the API server since the change")
		case a.Error != "":
			return fmt.Errorf("the node is cut off from the API server: %s", a.Error)
		}
		for _, condition := range a.Sighting.Pressure {
			if !slices.Contains(before.Pressure, condition) {
				return draft.Hopeless{Err: fmt.Errorf("the change put the node under %s", condition)}
			}
		}
		if newKubelet && !before.Heartbeat.IsZero() && a.Sighting.Heartbeat.Before(asked) {
			return systemd.Trouble(h.Machine, systemd.Kubelet, t.Since, "has not reached the API server")
		}
		return nil
	}}
	if h.ControlPlane() && staticpods.Changed(t.Plan) {
		probe.Timeout = staticpods.Timeout // the API server itself may be restarting
	}
	return probe
}

func (h *Host) stopAsking() {
	_ = h.FS.Remove(questionFile) // at worst the agent answers once too often
	_ = h.FS.Remove(answerFile)
}

// answer replies to the transaction's question, if it has one.
func (h *Host) answer(ctx context.Context) {
	question, err := h.FS.ReadFile(questionFile)
	if err != nil || h.Witness == nil {
		return
	}
	a := answer{Question: string(question)}
	if a.Sighting, err = h.Witness(ctx); ctx.Err() != nil {
		return
	} else if err != nil {
		a.Error = err.Error()
	}
	text, err := json.Marshal(a)
	if err == nil {
		err = h.post(answerFile, text)
	}
	if err != nil {
		h.Log.Error("cannot answer the transaction", "error", err)
	}
}

// post replaces a file in /run. It has a temporary name of its own, since the agent holds no lock.
func (h *Host) post(name string, content []byte) error {
	file, err := h.FS.Real(name)
	if err == nil {
		err = os.WriteFile(file+".new", content, 0o600)
	}
	if err != nil {
		return err
	}
	return os.Rename(file+".new", file)
}
