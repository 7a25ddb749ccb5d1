package encryption_test

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apiserver/pkg/apis/apiserver"
	apiserverv1 "k8s.io/apiserver/pkg/apis/apiserver/v1"
	"k8s.io/apiserver/pkg/apis/apiserver/validation"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/kinds/encryption"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

const (
	manifest = "/etc/kubernetes/manifests/kube-apiserver.yaml"
	patch    = "/etc/kubernetes/patches/kube-apiserver_nodeseal-2+json.yaml"
	keyFile  = "/srv/keys/encryption.yaml"
	flag     = "--encryption-provider-config=/keys/encryption.yaml"
	original = `apiVersion: v1
kind: Pod
metadata:
  name: kube-apiserver
spec:
  containers:
  - name: kube-apiserver
    command:
    - kube-apiserver
`
)

func secret(name string) string {
	return base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "%-32s", name))
}

// rule takes words such as "a", "identity" and "kms". "a=b" is a key named a with b's secret.
func rule(resources, keys string) string {
	var providers []string
	for _, word := range strings.Fields(keys) {
		name, value, differs := strings.Cut(word, "=")
		if !differs {
			value = name
		}
		switch name {
		case "identity":
			providers = append(providers, "{identity: {}}")
		case "kms":
			providers = append(providers, "{kms: {apiVersion: v2, name: kms, endpoint: 'unix:///keys/kms.sock'}}")
		default:
			providers = append(providers, fmt.Sprintf("{aescbc: {keys: [{name: %s, secret: %s}]}}", name, secret(value)))
		}
	}
	return fmt.Sprintf("- {resources: [%s], providers: [%s]}\n", resources, strings.Join(providers, ", "))
}

func text(rules ...string) string {
	return "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\nresources:\n" + strings.Join(rules, "")
}

func withText(content string) v1alpha1.NodeState {
	s := desired.Empty()
	s.Files = []v1alpha1.FileState{{Path: keyFile, Kind: v1alpha1.FileContent, Content: []byte(content), Mode: "0600"}}
	s.ComponentArgs = []v1alpha1.ComponentArgState{{Component: "kube-apiserver", Name: desired.EncryptionFlag, Values: []string{"/keys/encryption.yaml"}}}
	s.ComponentVolumes = []v1alpha1.ComponentVolumeState{{Component: "kube-apiserver", Name: "keys", HostPath: "/srv/keys", MountPath: "/keys", ReadOnly: true}}
	return s
}

// with returns the state that encrypts Secrets with some keys, or the empty state for none.
func with(keys string) v1alpha1.NodeState {
	if keys == "" {
		return desired.Empty()
	}
	return withText(text(rule("secrets", keys)))
}

type node struct{ *hosttest.Host }

func newNode(t *testing.T) node { return node{hosttest.New(t, manifest, original)} }

// run carries out a request, and checks that it leaves no drift and tells no secret.
func (n node) run(req transaction.Request) transaction.Result {
	n.Helper()
	req.ID, req.Allow = rand.Text(), v1alpha1.Restart
	result, err := n.Open().Apply(n.Context(), req)
	n.Must(err)
	status := n.status()
	plan, err := n.Plan(status.State)
	if err != nil || !plan.Empty() {
		n.Fatalf("after %s (%s) the host has drifted: %s, %v", result.Outcome, result.Message, plan.Summary(), err)
	}
	told, _ := json.Marshal([]any{result, status.Encryption, plan.Warnings})
	if strings.Contains(string(told), secret("a")[4:]) {
		n.Errorf("a key is on show: %s", told)
	}
	return result
}

func (n node) apply(state v1alpha1.NodeState) transaction.Result {
	n.Helper()
	result := n.run(transaction.Request{State: state})
	if result.Outcome != transaction.Committed {
		n.Fatalf("%s: %s", result.Outcome, result.Message)
	}
	return result
}

func (n node) status() *transaction.Status {
	status, err := n.Open().Status()
	n.Must(err)
	return status
}

// keys reads the host's file as the API server does, and returns its rules as "secrets: a b; ...".
func (n node) keys() string {
	n.Helper()
	if pod := n.Read(manifest); !strings.Contains(pod, flag) || !strings.Contains(pod, "path: /srv/keys") {
		return ""
	}
	scheme := runtime.NewScheme()
	n.Must(errors.Join(apiserver.AddToScheme(scheme), apiserverv1.AddToScheme(scheme)))
	decoded, _, err := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDecoder().Decode([]byte(n.Read(keyFile)), nil, nil)
	n.Must(err)
	config := decoded.(*apiserver.EncryptionConfiguration)
	n.Must(validation.ValidateEncryptionConfiguration(config, false).ToAggregate())
	var rules []string
	for _, r := range config.Resources {
		line := strings.Join(r.Resources, ",") + ":"
		for _, p := range r.Providers {
			switch {
			case p.AESCBC != nil:
				value, _ := base64.StdEncoding.DecodeString(p.AESCBC.Keys[0].Secret)
				line += " " + strings.TrimSpace(string(value))
			case p.KMS != nil:
				line += " kms"
			default:
				line += " identity"
			}
		}
		rules = append(rules, line)
	}
	return strings.TrimPrefix(strings.Join(rules, "; "), "secrets: ")
}

func (n node) want(keys string) {
	n.Helper()
	if got := n.keys(); got != keys {
		n.Errorf("the API server has the keys %q, want %q", got, keys)
	}
	if keys == "" && (n.Read(manifest) != original || n.Read(keyFile) != "") {
		n.Errorf("the file is left, or the manifest is\n%s", n.Read(manifest))
	}
}

func TestAKeyGoesOnlyByAForwardEditOnceItIsNoLongerFirst(t *testing.T) {
	for _, c := range []struct {
		name    string
		commits []string
		want    string
		kept    bool
	}{
		{"turning on is reverted", []string{"a identity", ""}, "a identity", true},
		{"a key that was never first is reverted", []string{"identity a", ""}, "", false},
		{"a second key that was never first is reverted", []string{"a", "a b", "a"}, "a", false},
		{"a rotation is reverted", []string{"a", "b a", "a"}, "a b identity", true},
		{"a rotation is reverted step by step", []string{"a", "a b", "b a", "a b", "a"}, "a b identity", true},
		{"a rotation is reverted, and all the rest", []string{"a", "b a", "a", ""}, "a b identity", true},
		{"a rotation is finished", []string{"a", "b a", "b"}, "b", false},
		{"a finished rotation is rolled back", []string{"a", "b a", "b", "a"}, "a b identity", true},
		{"the first key is replaced", []string{"a", "b"}, "b a identity", true},
		{"an edit does not know of a kept key", []string{"a", "b a", "a", "a c"}, "a c b identity", true},
		{"a kept key is listed, and then taken out", []string{"a", "b a", "a", "a b", "a identity"}, "a identity", false},
		{"the lines go while a key is left", []string{"a identity", "identity a", ""}, "identity a", true},
		{"only identity comes at once", []string{"a identity", "identity"}, "identity a", true},
		{"the lines go once only identity is left", []string{"a identity", "identity a", "identity", ""}, "", false},
		{"it is turned off after a revert", []string{"a identity", "", "identity a", "identity", ""}, "", false},
		{"a plugin is reverted", []string{"a", "kms a", "a"}, "a kms identity", true},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			n, earlier := newNode(t), desired.Empty()
			earlier.Files = []v1alpha1.FileState{{Path: "/etc/motd", Kind: v1alpha1.FileContent, Content: []byte("hello")}}
			n.apply(earlier)
			var last transaction.Result
			for _, keys := range c.commits {
				last = n.apply(with(keys))
			}
			n.want(c.want)
			if says := strings.Contains(fmt.Sprint(last.Warnings), "kept the encryption key"); says != c.kept {
				t.Errorf("the node warns %q", last.Warnings)
			}
		})
	}
}

func TestANewNodeKeepsAKeyThatWasFirstOnlyBeforeItsTime(t *testing.T) {
	n := newNode(t)
	n.apply(with("identity a"))
	n.apply(with(""))
	n.want("identity a")

	for _, keys := range []string{"identity a", "identity", ""} {
		n.apply(with(keys))
	}
	n.want("")
}

func TestANodeThatGetsItsRoleAfterItsFirstTurnKeepsSuchAKeyToo(t *testing.T) {
	n := newNode(t)
	asWorker := with("")
	asWorker.Files = append(asWorker.Files, v1alpha1.FileState{Path: "/etc/motd", Kind: v1alpha1.FileContent})
	n.apply(asWorker)
	n.run(transaction.Request{State: with("identity a"), CatchesUp: true})
	n.apply(with(""))
	n.want("identity a")
}

func TestEachLineAloneCanBeDeletedAndNothingChanges(t *testing.T) {
	for name, remove := range map[string]func(*v1alpha1.NodeState){
		"the file":         func(s *v1alpha1.NodeState) { s.Files = nil },
		"the flag":         func(s *v1alpha1.NodeState) { s.ComponentArgs = nil },
		"the volume":       func(s *v1alpha1.NodeState) { s.ComponentVolumes = nil },
		"all":              func(s *v1alpha1.NodeState) { *s = desired.Empty() },
		"the flag's value": func(s *v1alpha1.NodeState) { s.ComponentArgs[0].Values = nil },
		"the content":      func(s *v1alpha1.NodeState) { s.Files[0] = v1alpha1.FileState{Path: keyFile, Kind: v1alpha1.FileAbsent} },
	} {
		n, state := newNode(t), with("a identity")
		n.apply(state)
		remove(&state)
		if result := n.apply(state); len(result.Changes) > 0 || !n.status().Encryption.Kept {
			t.Errorf("without %s: %+v, and the status %+v", name, result.Changes, n.status().Encryption)
		}
	}
}

func TestEachResourceKeepsItsOwnKeys(t *testing.T) {
	for _, c := range []struct{ before, after, want string }{
		{rule("secrets, configmaps", "a identity"), rule("secrets", "a identity"), "configmaps: identity a; secrets: a identity"},
		{rule("'*.*'", "a"), rule("secrets", "b") + rule("'*.*'", "a"), "b a identity; *.*: a identity"},
		{rule("secrets", "a") + rule("'*.apps'", "b"), rule("'*.*'", "a"), "*.apps: a b identity; *.*: a identity"},
		{rule("secrets, configmaps", "kms"), rule("secrets, configmaps", "a"), "configmaps,secrets: a kms identity"},
	} {
		n := newNode(t)
		n.apply(withText(text(c.before)))
		n.apply(withText("\ufeff" + strings.ReplaceAll(text(c.after), "\n", "\r\n")))
		n.want(c.want)
	}
}

func TestAnEditThatCannotKeepAKeyIsRefusedUnlessItGoesBack(t *testing.T) {
	for cause, state := range map[string]v1alpha1.NodeState{
		"two aescbc keys would have the name a": with("a=b"),
		"it is not an EncryptionConfiguration":  withText("resources: " + secret("b")),
	} {
		n := newNode(t)
		n.apply(with("a"))
		if result := n.run(transaction.Request{State: state}); result.Outcome != transaction.Refused || !strings.Contains(result.Message, cause) {
			t.Errorf("%s: %s; want a refusal with %q", result.Outcome, result.Message, cause)
		}
		if result := n.run(transaction.Request{State: state, GoesBack: true}); result.Outcome != transaction.Committed {
			t.Errorf("going back: %s: %s", result.Outcome, result.Message)
		}
		n.want("a")
	}
}

func TestANodeThatJoinedLateTakesTheTurnsWordForGoingBack(t *testing.T) {
	n := newNode(t)
	n.apply(with("b a"))
	n.apply(with("a b"))
	n.run(transaction.Request{State: with("a"), GoesBack: true})
	n.want("a b identity")
}

func TestANewValueOfTheSecretIsAnEdit(t *testing.T) {
	n := newNode(t)
	for _, step := range [][2]string{{"a", "a"}, {"b", "b a identity"}, {"b a", "b a"}, {"b identity", "b identity"}} {
		state := with(step[0])
		f := &state.Files[0]
		value := f.Content
		f.Content, f.Secret = nil, &v1alpha1.SecretState{Name: "keys", Key: "config", Copy: step[0]}
		n.run(transaction.Request{State: state, Secrets: draft.Secrets{step[0]: value}})
		n.want(step[1])
	}
}

func TestTheHostsOwnFileReturnsWithTheKeysThatCameSince(t *testing.T) {
	n := newNode(t)
	n.apply(with("a"))
	n = node{hosttest.New(t, manifest, n.Read(manifest), keyFile, n.Read(keyFile))}

	n.apply(desired.Empty())
	n.Write(keyFile, text(rule("secrets", "c"))) // it is not ours, so it is a person's to change
	n.apply(desired.Empty())
	n.want("c")

	n.apply(with("b c"))
	n.apply(desired.Empty())
	n.want("c b identity")
	if info, err := os.Stat(n.At(keyFile)); err != nil || info.Mode()&0o007 != 0 {
		t.Errorf("the file with the kept key: %v, %v", info, err)
	}
}

func TestWhatIsKeptIsRepairedAndOutlastsARestore(t *testing.T) {
	n := newNode(t)
	n.apply(with("a identity"))
	n.apply(desired.Empty())
	n.Write(manifest, original) // as by "kubeadm upgrade" with no patches
	n.Must(os.Remove(n.At(keyFile)))
	n.apply(desired.Empty())
	n.Must(n.Open().Leave(n.Context(), v1alpha1.LeaveRestore))
	n.want("a identity")
	if !strings.Contains(n.Read(patch), flag) {
		t.Errorf("kubeadm's patch is %q", n.Read(patch))
	}
}

func TestAHostWithNoAPIServerKeepsAndInheritsNothing(t *testing.T) {
	n := node{hosttest.New(t)}
	n.apply(with("a"))
	n.run(transaction.Request{State: desired.Empty(), Inherited: inherited("a")})
	if n.Read(keyFile)+n.Read(patch) != "" {
		t.Error("a worker has the key, or the flag")
	}
}

func inherited(keys string) []draft.EncryptionSetup {
	state := with(keys)
	origin := v1alpha1.KeyOrigin{Revision: desired.Digest(state), Path: keyFile}
	return []draft.EncryptionSetup{encryption.Inherit(origin, state, state.Files[0].Content)}
}

func TestANodeThatLacksAKeyInheritsIt(t *testing.T) {
	for _, c := range []struct{ own, others, want string }{
		{"", "a identity", "a identity"},
		{"", "a", "a identity"},
		{"a", "b a", "a b identity"},
		{"a b", "b a", "a b"},
	} {
		n := newNode(t)
		n.apply(with(c.own))
		others := inherited(c.others)
		n.run(transaction.Request{State: with(c.own), Inherited: others})
		n.want(c.want)
		if told := fmt.Sprint(n.status().Encryption); !strings.Contains(told, others[0].Origin.Revision) {
			t.Errorf("the node would not hand the key on: %s", told)
		}
	}
}

func TestAKeyThatWasTakenOutIsNotInheritedAgain(t *testing.T) {
	n := newNode(t)
	for _, keys := range []string{"a", "b a", "b"} {
		n.apply(with(keys))
	}
	n.run(transaction.Request{State: with("b"), Inherited: inherited("a")})
	n.want("b")
}

func TestAPluginsStaticPodStaysWithItsKey(t *testing.T) {
	const pod = "/etc/kubernetes/manifests/kms.yaml"
	n, state := newNode(t), with("kms identity")
	state.Files = append(state.Files, v1alpha1.FileState{Path: pod, Kind: v1alpha1.FileContent, Content: []byte("spec: {containers: [{args: [--listen=/keys/kms.sock]}]}")})
	n.apply(state)
	n.apply(desired.Empty())
	if n.want("kms identity"); n.Read(pod) == "" {
		t.Error("the plugin is gone")
	}
}

func TestTheNodesOwnUndoLeavesTheNewKey(t *testing.T) {
	for _, c := range []struct {
		before string
		failed v1alpha1.NodeState
		want   string
	}{
		{"", with("a identity"), "a identity"},
		{"", with("a"), "a identity"},
		{"a", with("b a"), "a b identity"},
		{"a", with("a b"), "a"},
		{"", with("identity a"), ""},
		{"", withText("{kind: EncryptionConfiguration, resources: [" + rule("secrets", "a")[2:] + "]}"), ""},
		{"", withText(strings.Replace(text(rule("secrets", "a")), secret("a"), "c2hvcnQ=", 1)), ""},
	} {
		n := newNode(t)
		n.apply(with(c.before))
		c.failed.Files[0].OnChange = &v1alpha1.OnChange{Command: "fails, as the host has no sh"}
		if result := n.run(transaction.Request{State: c.failed}); result.Outcome != transaction.RolledBack {
			t.Errorf("%s: %s", result.Outcome, result.Message)
		}
		n.want(c.want)
	}
}

func TestAPowerCutLeavesTheNewKey(t *testing.T) {
	n, state := newNode(t), with("a")
	var cut node
	n.Install("sh", func(...string) (string, error) {
		cut = node{hosttest.New(t)}
		names, _ := filepath.Glob(n.At(desired.StateDir + "/store/*"))
		for _, name := range append(names, manifest, keyFile, desired.StateDir+"/journal.json") {
			name = strings.TrimPrefix(name, n.Root)
			cut.Write(name, n.Read(name))
		}
		return "", nil
	})
	state.Files[0].OnChange = &v1alpha1.OnChange{Command: "true"}
	n.apply(state)
	cut.Reboot()
	if cut.want("a identity"); cut.status().Last.Outcome != transaction.RolledBack {
		t.Errorf("the transaction ended as %+v", cut.status().Last)
	}
}

func TestANewContentRestartsAnAPIServerThatDoesNotReloadIt(t *testing.T) {
	for reloads, want := range map[string]string{"false": "[restart kube-apiserver]", "true": "[]"} {
		n, before, after := newNode(t), with("a"), with("b a")
		reload := v1alpha1.ComponentArgState{Component: "kube-apiserver", Name: desired.EncryptionReloadFlag, Values: []string{reloads}}
		before.ComponentArgs = append(before.ComponentArgs, reload)
		after.ComponentArgs = before.ComponentArgs
		n.apply(before)
		n.Units["kubelet.service"] = &hosttest.Unit{Active: true}
		plan, err := n.Plan(after)
		if got := fmt.Sprint(plan.Steps); err != nil || got != want {
			t.Errorf("with automatic reload %s, the steps are %s (%v)", reloads, got, err)
		}
		if foreseen := desired.Forecast(before, after)[0].Restarts; len(foreseen) != len(plan.Steps) {
			t.Errorf("with automatic reload %s, the forecast restarts %q", reloads, foreseen)
		}
	}
}
