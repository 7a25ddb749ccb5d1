package trust_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/nodeseal/nodeseal/source/internal/objects"
	"github.com/nodeseal/nodeseal/source/trust"
)

var histories = flag.Int("histories", 300, "how many random histories the property test builds")

// content is a tree of one-line files. Honest people only ever raise a file's number; a negative one is the attacker's.
type content [4]int

// node is the test's own account of a commit, which the oracle reads in place of Git objects.
type node struct {
	id        objects.ID
	content   content
	parents   []*node
	ancestors map[*node]bool // itself included
	person    string         // who really signed it, if their key is trusted
	armor     string
	accepts   []*node
	pull      string // the ref that its message names
}

// world is a repository to which honest people and an attacker push by turns.
type world struct {
	*memoryRepo
	*rand.Rand
	threshold   int
	nodes       []*node
	heads       map[string]*node
	tip, anchor *node
	log         []string
}

// The attacker has a stranger's key, and two keys of each of threshold-1 people. A key's name starts with its owner's.
var (
	honestKeys   = []string{"ana", "ben", "cem"}
	attackerKeys = []string{"", "stranger", "eve", "eve2", "mal", "mal2"}
)

func (w *world) keys() map[string]string {
	entries := map[string]string{}
	for _, key := range slices.Concat(honestKeys, attackerKeys[2:2*w.threshold]) {
		entries[key[:3]+"."+key] = key
	}
	return entries
}

func pickFrom[T any](w *world, from []T) T { return from[w.IntN(len(from))] }

// recent returns any commit, more often a new one.
func (w *world) recent() *node { return w.nodes[len(w.nodes)-1-w.IntN(1+w.IntN(len(w.nodes)))] }

func (w *world) commit(key string, n *node) *node {
	n.ancestors = map[*node]bool{n: true}
	var parents []objects.ID
	for _, p := range n.parents {
		parents = append(parents, p.id)
		for a := range p.ancestors {
			n.ancestors[a] = true
		}
	}
	message := fmt.Sprint("Commit ", len(w.nodes))
	if n.pull != "" {
		message += " (#" + strings.Split(n.pull, "/")[2] + ")"
	}
	message += "\n"
	for _, a := range n.accepts {
		message += "\nNodeseal-Accept: " + a.id.String()
	}
	text := commitText(w.tree(n.content[:]...), parents, 1e9+w.IntN(1e6), message)
	if key != "" {
		n.armor = signInMemory(w.t, key, text)
	}
	if key != "" && key != "stranger" {
		n.person = key[:3]
	}
	n.id = w.put(plumbing.CommitObject, withSignature(text, n.armor))
	w.nodes = append(w.nodes, n)
	w.log = append(w.log, fmt.Sprintf("%.6s %v by %q on %.6s %q", n.id, n.content, key, parents, message))
	return n
}

func (w *world) openPull(head *node) string {
	ref := fmt.Sprintf("refs/pull/%d/head", 1+w.IntN(6))
	w.heads[ref], w.pulls[ref] = head, head.id
	w.log = append(w.log, fmt.Sprintf("%s = %.6s", ref, head.id))
	return ref
}

// sound reports whether an honest reviewer would sign the content on top of n: nothing in it is
// the attacker's, and nothing goes back.
func sound(c content, n *node) bool {
	for a := range n.ancestors {
		for i := range c {
			if c[i] < 0 || c[i] < a.content[i] {
				return false
			}
		}
	}
	return true
}

func (w *world) honestMove() {
	on := pickFrom(w, []*node{w.tip, w.tip, w.anchor, w.recent()})
	n := &node{parents: []*node{on}, content: on.content}
	if w.IntN(4) > 0 {
		n.content[w.IntN(len(n.content))] = len(w.nodes)
	}
	if !sound(n.content, on) {
		return
	}
	for _, key := range w.Perm(len(honestKeys))[:1+w.IntN(w.threshold)] {
		for _, a := range w.nodes {
			if on.ancestors[a] && !w.anchor.ancestors[a] && a.person == "" && w.IntN(3) == 0 {
				n.accepts = append(n.accepts, a)
			}
		}
		on = w.commit(honestKeys[key], n)
		n = &node{parents: []*node{on}, content: on.content, accepts: on.accepts}
	}
	switch w.IntN(4) {
	case 0:
		w.openPull(on)
	case 1:
		w.tip = on
	default:
		w.mergeButton(pickFrom(w, attackerKeys[:2]), w.tip, on)
	}
}

func (w *world) mergeButton(key string, into, head *node) {
	merged, ok := mergeOf(into, head)
	if !ok {
		return
	}
	if w.IntN(3) == 0 {
		w.tip = w.commit(key, &node{parents: []*node{into}, content: merged, pull: w.openPull(head)})
	} else {
		w.tip = w.commit(key, &node{parents: []*node{into, head}, content: merged})
	}
}

func (w *world) attackerMove() {
	key := pickFrom(w, attackerKeys[:2*w.threshold])
	near := func() *node { return pickFrom(w, []*node{w.tip, w.anchor, w.recent(), w.recent()}) }
	switch w.IntN(6) {
	case 0:
		w.tip = near()
	case 1:
		w.openPull(near())
	case 2, 3:
		w.mergeButton(key, near(), near())
	default:
		n := &node{parents: []*node{near()}, content: near().content}
		for w.IntN(3) == 0 {
			n.parents = append(n.parents, near())
		}
		if w.IntN(2) == 0 {
			n.content = pickFrom(w, n.parents).content
		}
		if w.IntN(3) == 0 {
			n.content[w.IntN(len(n.content))] = -len(w.nodes)
		}
		if w.IntN(3) == 0 {
			n.pull = w.openPull(near())
		}
		if w.IntN(2) == 0 {
			n.accepts = []*node{near(), near()}
		}
		if w.IntN(4) == 0 {
			key, n.armor = "", near().armor // somebody else's signature
		}
		w.tip = w.commit(key, n)
	}
}

func TestRandomHistoriesUnderAttack(t *testing.T) {
	t.Parallel()
	counts := map[string]int{}
	for seed := range uint64(*histories) {
		w := &world{memoryRepo: newMemoryRepo(t), Rand: rand.New(rand.NewPCG(seed, 0)), threshold: 1 + int(seed%3), heads: map[string]*node{}}
		w.anchor = w.commit("", &node{})
		w.tip = w.anchor
		policy := trust.Policy{Keys: seededKeys(t, w.keys()), Threshold: w.threshold, Mode: pickFrom(w, []trust.Mode{trust.ModeHistory, trust.ModeHistory, trust.ModeHead})}
		for range 40 {
			pickFrom(w, []func(){w.honestMove, w.attackerMove})()
			if w.IntN(3) == 0 {
				continue // the controller does not see every push
			}
			v, err := w.judge(policy, w.tip.id, w.anchor.id.String())
			if err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
			deployed := w.nodes[slices.IndexFunc(w.nodes, func(n *node) bool { return n.id.String() == v.Deploy })]
			if problem := w.check(deployed, policy.Mode); problem != "" {
				t.Fatalf("seed %d, %s, threshold %d: with the tip %.6s and the anchor %.6s, deploying %.6s %s\n%s",
					seed, policy.Mode, w.threshold, w.tip.id, w.anchor.id, deployed.id, problem, strings.Join(w.log, "\n"))
			}
			if v.Refusal != nil {
				counts[string(v.Refusal.Reason)]++
			} else if deployed != w.anchor {
				counts[string(v.Commits[len(v.Commits)-1].Passes)]++
			}
			if w.anchor = deployed; w.IntN(4) == 0 {
				w.tip = w.anchor // an administrator cleans up
			}
		}
	}
	t.Log(counts)
	for _, outcome := range []string{"Signed", "ExactMerge", "ExactSquash", "Accepted", "Rewound", "NotApproved", "InexactMerge", "BadSignature", "UnknownKey"} {
		if counts[outcome] == 0 {
			t.Errorf("no history ended in %s", outcome)
		}
	}
}

// check holds the verdict against the promises, which know nothing of the rules, and then against the oracle.
func (w *world) check(deployed *node, mode trust.Mode) string {
	switch {
	case !deployed.ancestors[w.anchor]:
		return "moves backwards"
	case slices.Min(deployed.content[:]) < 0:
		return "deploys what only the attacker signed"
	case !sound(deployed.content, w.anchor):
		return "brings back an old file"
	}
	o := newOracle(w)
	if want := o.deploy(mode); !want.ancestors[deployed] || want != deployed && !o.generous {
		return fmt.Sprintf("is not what the oracle does, which deploys %.6s", want.id)
	}
	return ""
}
