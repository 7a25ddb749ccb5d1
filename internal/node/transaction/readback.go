package transaction

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/kinds/controlplane"
	"github.com/nodeseal/nodeseal/internal/node/kinds/kernelargs"
	"github.com/nodeseal/nodeseal/internal/node/kinds/modules"
	"github.com/nodeseal/nodeseal/internal/node/kinds/ntp"
	"github.com/nodeseal/nodeseal/internal/node/kinds/services"
	"github.com/nodeseal/nodeseal/internal/node/kinds/swap"
	"github.com/nodeseal/nodeseal/internal/node/kinds/sysctl"
	"github.com/nodeseal/nodeseal/internal/node/kinds/sysfs"
	"github.com/nodeseal/nodeseal/internal/node/kinds/units"
	"github.com/nodeseal/nodeseal/internal/node/programs/containerd"
	"github.com/nodeseal/nodeseal/internal/node/programs/kubelet"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

// A reader asks for the settings of some areas.
type reader struct {
	// name fits "cannot read back ...", and tells the reader from others in the journal.
	name  string
	areas []string
	// units are those whose start may change the answer.
	units []string
	// fixedUntil is set for a program whose values cannot change while it runs, to a path that each start makes anew.
	fixedUntil string
	read       draft.ReadBack
}

// readers cover every area that desired.NotReadBack does not excuse.
var readers = []reader{
	{name: "sysctl", areas: []string{"sysctl"}, read: sysctl.ReadBack},
	{name: "sysfs", areas: []string{"sysfs"}, read: sysfs.ReadBack},
	{name: "the kernel's arguments", areas: []string{"kernelarg"}, read: kernelargs.ReadBack},
	{name: "the kernel's modules", areas: []string{"module"}, read: modules.ReadBack},
	{name: "swap", areas: []string{"swap"}, read: swap.ReadBack},
	{name: "the time servers", areas: []string{"ntp"}, units: ntp.Units, read: ntp.ReadBack},
	{name: "systemd's units", areas: []string{"unit", "file"}, read: units.ReadBack},
	{
		name: "the kubelet's configuration", areas: []string{"kubelet"},
		units: []string{systemd.Kubelet}, fixedUntil: kubelet.StartSign, read: kubelet.ReadBack,
	},
	{
		name: "containerd's configuration", areas: []string{"containerd"},
		units: []string{systemd.Containerd}, fixedUntil: containerd.DefaultSocket, read: containerd.ReadBack,
	},
	{
		name: "the services' flags and directives", areas: []string{"kubelet flag", "service"},
		units: []string{systemd.Kubelet, systemd.Containerd}, read: services.ReadBack,
	},
	{
		name: "the control plane", areas: []string{"controlplane"},
		units: []string{systemd.Kubelet, systemd.Containerd}, read: controlplane.ReadBack,
	},
}

// A Question is for one reader, about its part of a state.
type Question struct {
	Name string
	// Units are those whose start may change the answer.
	Units []string
	// Signs are paths that change with such a start.
	Signs []string
	// Fixed says that a good answer holds until a sign changes.
	Fixed bool
	// Wanted holds the settings that are asked for, as desired.Values shows them.
	Wanted map[desired.Setting]string

	ask func(context.Context) ([]draft.Reading, error)
}

// An Answer holds nothing secret. It has no readings beside an error.
type Answer struct {
	Question
	Readings []draft.Reading
	Err      error
}

// Differences returns the readings that are not in force.
func (a Answer) Differences() []draft.Reading {
	return slices.DeleteFunc(slices.Clone(a.Readings), func(r draft.Reading) bool { return r.InForce })
}

// Questions returns those about the applied state. A folder has none.
func (h *Host) Questions() ([]Question, error) {
	j, err := h.load()
	if err != nil {
		return nil, err
	}
	return h.questions(j.Base.State, j.Base.Owned, j.Base.Owned.Notes[restartedTopic]), nil
}

// QuestionsFor returns those about a state that has been planned, and not applied.
func (h *Host) QuestionsFor(state v1alpha1.NodeState, plan *draft.Plan) []Question {
	return h.questions(state, plan.Owned, nil)
}

// questions takes in restarted the values that a restart has not changed, by setting. Their readings are never Stale.
func (h *Host) questions(state v1alpha1.NodeState, owned draft.Owned, restarted map[string]string) (all []Question) {
	if !h.Live {
		return nil
	}
	values := desired.Values(state)
	for _, r := range readers {
		q := r.question(values)
		q.ask = func(ctx context.Context) ([]draft.Reading, error) {
			redact := func(text string) string { return Line(draft.Redact(text, state, owned.Secrets)) }
			readings, err := r.read(ctx, h.Machine, state, owned)
			if err != nil {
				return nil, fmt.Errorf("cannot read back %s: %s", r.name, desired.Mask(redact(err.Error())))
			}
			for i := range readings {
				reading := &readings[i]
				if wanted := values[reading.Setting]; reading.Found != wanted {
					reading.Found = redact(desired.MaskFound(wanted, reading.Found))
				}
				if reading.Winner != "" {
					reading.Winner = redact(desired.Mask(reading.Winner))
				}
				if found, ok := restarted[reading.Setting.String()]; ok && found == reading.Found {
					reading.Stale = ""
				}
			}
			slices.SortStableFunc(readings, bySetting)
			return readings, nil
		}
		if len(q.Wanted) > 0 {
			all = append(all, q)
		}
	}
	return all
}

// question returns the reader's question about its share of the values, still with no way to ask it.
func (r reader) question(values map[desired.Setting]string) Question {
	q := Question{Name: r.name, Units: r.units, Fixed: r.fixedUntil != "", Wanted: map[desired.Setting]string{}}
	for _, unit := range r.units {
		q.Signs = append(q.Signs, systemd.InvocationLink(unit))
	}
	if q.Fixed {
		q.Signs = append(q.Signs, r.fixedUntil)
	}
	for setting, value := range values {
		if slices.Contains(r.areas, setting.Area) && desired.NotReadBack(setting) == "" {
			q.Wanted[setting] = value
		}
	}
	return q
}

func bySetting(a, b draft.Reading) int {
	return strings.Compare(a.Setting.String(), b.Setting.String())
}

// Ask puts questions side by side, and returns their answers in the same order.
func Ask(ctx context.Context, questions []Question) []Answer {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	answers := make([]Answer, len(questions))
	var group sync.WaitGroup
	for i, q := range questions {
		group.Go(func() {
			readings, err := q.ask(ctx)
			answers[i] = Answer{Question: q, Readings: readings, Err: err}
		})
	}
	group.Wait()
	return answers
}
