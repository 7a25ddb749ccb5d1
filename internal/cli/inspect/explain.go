package inspect

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
)

// Explanation says where a node's values come from.
type Explanation struct {
	Node     Node    `json:"node"`
	Settings []Value `json:"settings"`
}

// Value is one setting of a node.
type Value struct {
	Area string `json:"area"`
	Name string `json:"name"`
	// Value is what the objects in the cluster ask for. With no SetBy, none asks for anything any more.
	Value string   `json:"value"`
	SetBy []Origin `json:"setBy"`
	// Overrides are the objects that set it too, and lost.
	Overrides []Origin `json:"overrides,omitempty"`
	// Pending is set while the node was last given something else: OnNode, or nothing if that is nil.
	Pending bool    `json:"pending"`
	OnNode  *string `json:"onNode,omitempty"`
	// InForce is nil for a setting that is not on the node.
	InForce *InForce `json:"inForce,omitempty"`
}

// Origin is an object that gives a setting a value.
type Origin struct {
	Object string `json:"object"`
	Source string `json:"source"`
	// Commit is the one with which the cluster first saw the object give this value.
	Commit string `json:"commit"`
}

func (o Origin) String() string { return o.Object + " at " + cmp.Or(o.Commit, "an unknown commit") }

// facts are what an explanation is made from.
type facts struct {
	config  *v1alpha1.NodeConfig
	labels  map[string]string
	objects []v1alpha1.Object
	ledger  ledger
	// onNode is the state that the agent last applied.
	onNode v1alpha1.NodeState
}

// Explain returns the settings of a node that lie at or below a path, key or area, or with "" all of them.
func Explain(ctx context.Context, c client.Reader, node, below string) (*Explanation, error) {
	f := facts{config: new(v1alpha1.NodeConfig), onNode: desired.Empty()}
	var err error
	if f.objects, err = readObjects(ctx, c); err != nil {
		return nil, err
	}
	var groups v1alpha1.ApplyGroupList
	if err := list(ctx, c, &groups); err != nil {
		return nil, err
	}
	f.ledger = ledgerOf(groups.Items)
	var n corev1.Node
	if err := c.Get(ctx, client.ObjectKey{Name: node}, &n); apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("there is no node %s; 'nodeseal status --all' lists them", node)
	} else if err != nil {
		return nil, err
	}
	if err := c.Get(ctx, client.ObjectKey{Name: node}, f.config); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	f.labels, f.config.Name = n.Labels, node
	if name := f.config.Status.Revision; name != "" && name != desired.Digest(f.onNode) {
		var revision v1alpha1.NodeConfigRevision
		if err := c.Get(ctx, client.ObjectKey{Name: name}, &revision); err != nil {
			return nil, fmt.Errorf("read the state that %s is on: %w", node, err)
		}
		f.onNode = revision.Spec
	}
	return f.explain(below)
}

// readObjects returns the objects that a source applied: no other reaches a node.
func readObjects(ctx context.Context, c client.Reader) (objects []v1alpha1.Object, err error) {
	for _, all := range []client.ObjectList{
		&v1alpha1.NodeConfigItemList{}, &v1alpha1.KubeletConfigList{}, &v1alpha1.ContainerdConfigList{}, &v1alpha1.ApplyGroupList{},
	} {
		if err := list(ctx, c, all); err != nil {
			return nil, err
		}
		err := meta.EachListItem(all, func(item runtime.Object) error {
			if obj := item.(v1alpha1.Object); obj.GetLabels()[v1alpha1.SourceLabel] != "" {
				objects = append(objects, obj)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return objects, nil
}

func (f facts) desire(objects []v1alpha1.Object) *desired.Desired {
	fleet, _ := desired.Compile(objects) // an invalid object shows in Err, if it selects this node
	return withSecretsOf(fleet, f.onNode).For(desired.Node{Labels: f.labels, ControlPlane: f.config.Status.ControlPlane})
}

// withSecretsOf takes a Secret's value to be the one that a node has, since it is not ours to read.
func withSecretsOf(fleet *desired.Fleet, state v1alpha1.NodeState) *desired.Fleet {
	onNode := desired.Secrets(state)
	return fleet.WithSecrets(func(wanted v1alpha1.SecretState) (string, error) {
		for _, had := range onNode {
			if wanted.Copy = had.Copy; wanted == had {
				return had.Copy, nil
			}
		}
		return "", nil
	})
}

func (f facts) explain(below string) (*Explanation, error) {
	wanted := f.desire(f.objects)
	if wanted.Err != nil {
		return nil, fmt.Errorf("%s has no desired state: %w", f.config.Name, wanted.Err)
	}
	byRef, commits := map[desired.Ref]v1alpha1.Object{}, map[desired.Ref]func(desired.Setting) string{}
	for _, obj := range f.objects {
		byRef[desired.RefOf(obj)], commits[desired.RefOf(obj)] = obj, desired.Commits(obj)
	}
	origins := func(s desired.Setting, refs []desired.Ref) []Origin {
		found := []Origin{}
		for _, ref := range refs {
			found = append(found, Origin{ref.String(), byRef[ref].GetLabels()[v1alpha1.SourceLabel], commits[ref](s)})
		}
		return found
	}
	values, had, losers := desired.Values(wanted.State), desired.Values(f.onNode), f.losers(wanted, byRef)
	pending := map[desired.Setting]bool{}
	for setting := range wanted.Owners {
		pending[setting] = false
	}
	for _, setting := range desired.Changed(f.onNode, wanted.State) {
		pending[setting] = true
	}

	e := &Explanation{Node: nodeOf(f.config, f.ledger), Settings: []Value{}}
	e.Node.Group = wanted.Group
	for _, s := range slices.SortedFunc(maps.Keys(pending), func(a, b desired.Setting) int { return cmp.Compare(a.String(), b.String()) }) {
		if !within(s, below) {
			continue
		}
		v := Value{Area: s.Area, Name: s.Name, Value: values[s], SetBy: origins(s, wanted.Owners[s]), Overrides: origins(s, losers[s]), Pending: pending[s]}
		if old, ok := had[s]; ok {
			v.InForce = inForce(f.config.Status.ReadBack, s, old)
			if v.Pending {
				v.OnNode = &old
			}
		}
		e.Settings = append(e.Settings, v)
	}
	if below != "" && len(e.Settings) == 0 {
		return nil, fmt.Errorf("nothing sets %s on %s; 'nodeseal explain %[2]s' lists what is set", below, f.config.Name)
	}
	return e, nil
}

// losers asks what each object would set if it stood alone, and keeps what it did not win.
func (f facts) losers(wanted *desired.Desired, byRef map[desired.Ref]v1alpha1.Object) map[desired.Setting][]desired.Ref {
	groups := slices.DeleteFunc(slices.Clone(f.objects), func(obj v1alpha1.Object) bool { return desired.RefOf(obj).Kind != v1alpha1.ApplyGroupKind })
	lost := map[desired.Setting][]desired.Ref{}
	for _, ref := range wanted.Objects {
		for setting := range f.desire(append(groups, byRef[ref])).Owners {
			if !slices.Contains(wanted.Owners[setting], ref) {
				lost[setting] = append(lost[setting], ref)
			}
		}
	}
	return lost
}

// within reports whether a setting is what a person means by query: its area, its name, the start
// of its name up to a separator, or the path on the host at which it lands.
func within(s desired.Setting, query string) bool {
	if strings.HasPrefix(query, "/") {
		query = strings.TrimSuffix(path.Clean(query), "/")
	}
	lands := map[string]string{
		"kubelet":    desired.KubeletConfigPath,
		"containerd": desired.ContainerdConfigPath,
		"registry":   path.Join(desired.RegistryDir, s.Name, "hosts.toml"),
		"sysctl":     "/proc/sys/" + strings.ReplaceAll(s.Name, ".", "/"),
	}[s.Area]
	return query == "" || slices.ContainsFunc([]string{s.Name, s.String(), s.Area + "." + s.Name, lands}, func(name string) bool {
		separators := "./ "
		if strings.HasPrefix(name, "/") {
			separators = "/"
		}
		rest, ok := strings.CutPrefix(name, query)
		return ok && (rest == "" || strings.ContainsAny(rest[:1], separators))
	})
}

// Print shows a line for each setting or, in full, every value whole.
func (e *Explanation) Print(w io.Writer, full bool) error {
	p := newPage(w)
	p.line("%s, in the group %s: %s", e.Node.Name, e.Node.Group, e.Node.words())
	p.row()
	switch {
	case len(e.Settings) == 0:
		p.line("No object sets anything on it.")
	case full:
		for i, v := range e.Settings {
			if i > 0 {
				p.row()
			}
			v.print(p)
		}
	default:
		p.row("SETTING", "VALUE", "IN FORCE", "SET BY")
		for _, v := range e.Settings {
			note := ""
			if v.Pending && len(v.SetBy) > 0 {
				note = " (not on the node)"
			}
			p.row(v.Area+" "+v.Name, glimpse(v.Value), v.InForce.brief(), v.setBy()+note)
		}
	}
	return p.table.Flush()
}

func (v Value) setBy() string {
	return cmp.Or(join(v.SetBy), "no object any more; the node has yet to undo it")
}

func join(origins []Origin) string {
	var names []string
	for _, o := range origins {
		names = append(names, o.String())
	}
	return strings.Join(names, ", ")
}

func (v Value) print(p page) {
	block := func(label, text string) {
		for line := range strings.SplitSeq(strings.TrimSuffix(text, "\n"), "\n") {
			p.line("  %-11s  %s", label, strings.ReplaceAll(line, "\t", "    "))
			label = ""
		}
	}
	p.line("%s %s", v.Area, v.Name)
	if len(v.SetBy) > 0 {
		block("value", v.Value)
	}
	block("set by", v.setBy())
	if len(v.Overrides) > 0 {
		block("overrides", join(v.Overrides))
	}
	if v.OnNode != nil {
		block("on the node", *v.OnNode)
	} else if v.Pending {
		block("on the node", "not set yet")
	}
	if v.InForce != nil {
		block("in force", v.InForce.full())
	}
}

// glimpse is the start of a value.
func glimpse(value string) string {
	const most = 40
	words := []rune(strings.Join(strings.Fields(value), " "))
	if len(words) > most {
		return string(words[:most-3]) + "..."
	}
	return string(words)
}
