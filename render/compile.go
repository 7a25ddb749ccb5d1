package render

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/render/internal/document"
	"github.com/nodeseal/nodeseal/render/internal/kinds"
	"github.com/nodeseal/nodeseal/render/internal/overlay"
	"github.com/nodeseal/nodeseal/render/internal/tree"
)

// A report is for a terminal or a condition, so it has few lines, and short ones.
const (
	maxLines      = 20
	maxLineLength = 600
)

// compiler checks what an overlay built.
type compiler struct {
	ask      func(tree.Request) tree.Entry
	kinds    kinds.Set
	files    map[string]tree.Entry // read for from.file
	problems []document.Problem
	// refusals stop only a commit that goes forward; see Builder.Admit.
	refusals []document.Problem
	warnings []document.Problem
	noFile   bool
}

// compile is the work of the child process. Its error is never the content's fault.
func compile(j job, known kinds.Set, valid *passed, parsed *document.Cache, ask func(tree.Request) tree.Entry) (outcome, error) {
	built := overlay.Build(overlay.Input{
		Ask: ask, Kinds: known, MaxObjects: j.Options.MaxObjects, GroupObstacles: j.Options.GroupObstacles, Parsed: parsed,
	}, j.Dir)
	c := &compiler{ask: ask, kinds: known, files: map[string]tree.Entry{}, problems: built.Problems, refusals: built.Refusals, warnings: built.Warnings}
	slices.SortFunc(built.Objects, func(a, b *overlay.Object) int {
		return cmp.Or(strings.Compare(a.Kind, b.Kind), strings.Compare(a.Name, b.Name))
	})
	faults, err := c.validate(built.Objects, valid)
	if err != nil {
		return outcome{}, err
	}
	var objects []v1alpha1.Object
	for i, o := range built.Objects {
		object, err := c.check(o, faults[i])
		if err != nil {
			return outcome{}, err
		}
		objects = append(objects, object)
	}
	if len(c.problems) == 0 {
		c.checkTogether(j.Dir, built.Objects, objects)
	}
	var encoded []encodedObject
	for i := 0; i < len(objects) && len(c.problems) == 0; i++ {
		data, err := c.encode(built.Objects[i], objects[i])
		if err != nil {
			return outcome{}, err
		}
		encoded = append(encoded, encodedObject{built.Objects[i].Kind, data})
	}
	if len(c.problems) > 0 {
		return outcome{Invalid: &contentError{Text: summary(lines(c.problems)), Outside: built.Outside, NoFile: c.noFile}}, nil
	}
	return outcome{Objects: encoded, Warnings: lines(c.warnings), Refusals: newRefusals(c.refusals)}, nil
}

// encode returns the JSON of object, and reports what of it would not reach the API server as it is.
func (c *compiler) encode(o *overlay.Object, object v1alpha1.Object) ([]byte, error) {
	data, err := json.Marshal(object)
	if err == nil {
		err = c.checkStoredSize(o, data)
	}
	if err == nil && bytes.ContainsFunc(data, isUnsendable) {
		var value any
		err = json.Unmarshal(data, &value)
		c.report(o, unsendable(value, nil))
	}
	return data, err
}

// validate makes the API server's checks of each object. They are most of a render, so they run side by side.
func (c *compiler) validate(objects []*overlay.Object, valid *passed) ([]field.ErrorList, error) {
	faults := make([]field.ErrorList, len(objects))
	var group errgroup.Group
	for first := range min(processors, len(objects)) {
		group.Go(func() (err error) {
			for i := first; i < len(objects) && err == nil; i += processors {
				o := objects[i]
				if kind := c.kinds.Find(o.APIVersion, o.Kind); kind != nil && !o.Faulty {
					makeNative(o)
					faults[i], err = valid.validate(kind, o.Value)
				}
			}
			return err
		})
	}
	return faults, group.Wait()
}

// makeNative gives an object of one of our kinds, whoever wrote it, the form that the CRD has.
func makeNative(o *overlay.Object) {
	if o.Value["spec"] == nil {
		o.Value["spec"] = map[string]any{}
	}
	if kinds.Adopted(o.APIVersion, o.Kind) {
		o.Value["apiVersion"] = v1alpha1.GroupVersion.String()
		// In an export it holds an older copy of the object, with any password that has since been taken out.
		unstructured.RemoveNestedField(o.Value, "metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration")
	}
}

// check returns o as its Go type, or nil if it has a problem that keeps it from being one.
func (c *compiler) check(o *overlay.Object, faults field.ErrorList) (v1alpha1.Object, error) {
	kind := c.kinds.Find(o.APIVersion, o.Kind)
	if kind == nil {
		c.problems = append(c.problems, foreign(o))
	}
	if kind == nil || o.Faulty || c.report(o, faults) {
		return nil, nil
	}
	data, err := json.Marshal(o.Value)
	if err != nil {
		return nil, err
	}
	object := kinds.New(o.Kind)
	if err := json.Unmarshal(data, object); err != nil {
		c.problems = append(c.problems, o.Problem("spec", err.Error()))
	} else if !c.report(o, c.inlineFiles(o, object)) {
		c.report(o, desired.Validate(object))
	}
	if kubelet, ok := object.(*v1alpha1.KubeletConfig); ok {
		for _, e := range desired.IdleReferences(kubelet.Spec) {
			c.warnings = append(c.warnings, o.Problem(e.Field, e.Detail))
		}
	}
	return object, nil
}

func foreign(o *overlay.Object) document.Problem {
	switch group, _, _ := strings.Cut(o.APIVersion, "/"); {
	case o.Kind == "NodeConfig" && o.APIVersion == kinds.Shturval:
		return o.Problem("kind", "a NodeConfig is one node's state, which the controller writes; keep only the NodeConfigItems in Git")
	case o.APIVersion == kinds.OpenShift || strings.HasSuffix(group, "cluster.x-k8s.io"):
		return o.Problem("apiVersion", fmt.Sprintf(`a %s of %s does not render; "nodeseal import" converts what it can`, o.Kind, group))
	case kinds.New(o.Kind) != nil:
		return o.Problem("apiVersion", fmt.Sprintf("must be %s, not %s", v1alpha1.GroupVersion, o.APIVersion))
	}
	return o.Problem("kind", fmt.Sprintf("%s is not for a fleet's overlay, which holds only %s, %s, %s and %s", o.Kind,
		v1alpha1.NodeConfigItemKind, v1alpha1.KubeletConfigKind, v1alpha1.ContainerdConfigKind, v1alpha1.ApplyGroupKind))
}

// report adds errs without their values, which may be passwords, and says whether there were any.
func (c *compiler) report(o *overlay.Object, errs field.ErrorList) bool {
	for _, e := range errs {
		name := strings.TrimPrefix(e.Field, "<nil>")
		c.problems = append(c.problems, o.Problem(name, cmp.Or(e.Detail, strings.ToLower(e.Type.String()))))
	}
	return len(errs) > 0
}

// checkTogether finds objects that contradict each other on any node that one of them selects, or are too large together.
func (c *compiler) checkTogether(dir string, built []*overlay.Object, objects []v1alpha1.Object) {
	fleet, err := desired.Compile(objects)
	if err == nil {
		err = fleet.CertainConflict()
	}
	if err == nil {
		c.checkStateSize(built, fleet)
		c.addRefusals(built, fleet)
		return
	}
	problem := document.Problem{Pos: document.Pos{File: dir}, Text: err.Error()}
	if conflict, ok := errors.AsType[*desired.ConflictError](err); ok {
		for _, o := range built {
			if o.String() == conflict.A {
				problem.Pos = o.Pos()
			} else if o.String() == conflict.B {
				problem.Text += fmt.Sprintf(" (%s is at %s)", o, o.Pos())
			}
		}
	}
	c.problems = append(c.problems, problem)
}

func (c *compiler) addRefusals(built []*overlay.Object, fleet *desired.Fleet) {
	byObject := fleet.Refusals()
	for _, o := range built {
		for _, e := range byObject[desired.Ref{Kind: o.Kind, Name: o.Name}] {
			c.refusals = append(c.refusals, o.Problem(e.Field, e.Detail))
		}
	}
}

func summary(all []string) string {
	if len(all) == 1 {
		return all[0]
	}
	return "the overlay has these problems:\n  " + strings.Join(all, "\n  ")
}

// distinct takes over problems, and returns each once, in the order of the files.
func distinct(problems []document.Problem) []document.Problem {
	slices.SortFunc(problems, func(a, b document.Problem) int {
		return cmp.Or(strings.Compare(a.File, b.File), a.Line-b.Line,
			strings.Compare(a.Field, b.Field), strings.Compare(a.Text, b.Text), strings.Compare(a.Object, b.Object))
	})
	// One line of a patch may be at fault in every object.
	return slices.CompactFunc(problems, func(a, b document.Problem) bool { return a.Pos == b.Pos && a.Field == b.Field && a.Text == b.Text })
}

// lines writes each distinct problem on a line.
func lines(problems []document.Problem) []string {
	problems = distinct(problems)
	var all []string
	for _, p := range problems[:min(len(problems), maxLines)] {
		line := strings.Join(strings.Fields(p.String()), " ")
		if len(line) > maxLineLength {
			line = line[:maxLineLength] + "..."
		}
		all = append(all, strings.ToValidUTF8(line, "?"))
	}
	if more := len(problems) - maxLines; more > 0 {
		all = append(all, fmt.Sprintf("and %d more", more))
	}
	return all
}
