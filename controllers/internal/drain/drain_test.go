package drain

import (
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

var since = time.Date(2026, 3, 1, 2, 0, 0, 0, time.UTC)

type edit = func(*corev1.Pod)

// pod is a ReplicaSet's, and was made in the second in which the drain began.
func pod(name string, edits ...edit) corev1.Pod {
	p := corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: "shop", Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(since),
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Controller: new(true)}},
	}}
	for _, edit := range edits {
		edit(&p)
	}
	return p
}

func bare(p *corev1.Pod)      { p.OwnerReferences[0].Controller = nil }
func daemon(p *corev1.Pod)    { p.OwnerReferences[0].Kind = "DaemonSet" }
func cameSince(p *corev1.Pod) { p.CreationTimestamp.Time = since.Add(time.Second) }

func phase(phase corev1.PodPhase) edit { return func(p *corev1.Pod) { p.Status.Phase = phase } }

func annotated(key, value string) edit {
	return func(p *corev1.Pod) { p.Annotations = map[string]string{key: value} }
}

func tolerates(key string, effect corev1.TaintEffect) edit {
	return func(p *corev1.Pod) {
		p.Spec.Tolerations = []corev1.Toleration{{Key: key, Operator: corev1.TolerationOpExists, Effect: effect}}
	}
}

func deletedAt(after time.Duration) edit {
	return func(p *corev1.Pod) { p.DeletionTimestamp = &metav1.Time{Time: since.Add(after)} }
}

func managed(manager, fields string) metav1.ManagedFieldsEntry {
	return metav1.ManagedFieldsEntry{Manager: manager, FieldsV1: metav1.NewFieldsV1(fields)}
}

func madeWith(fields string) edit {
	return func(p *corev1.Pod) {
		p.ManagedFields = []metav1.ManagedFieldsEntry{managed("kube-controller-manager", fields)}
	}
}

func ofOperator(p *corev1.Pod) {
	p.OwnerReferences[0].APIVersion, p.OwnerReferences[0].Kind = "example.com/v1", "Engine"
	anothers(p)
}

func anothers(p *corev1.Pod) { p.ManagedFields[0].Manager = "another" }

// state is five minutes into a drain, and no budget objects.
func state(pods ...corev1.Pod) State {
	s := State{
		Terms: Terms{Node: "w1", Since: since, Timeout: 30 * time.Minute, Self: types.NamespacedName{Namespace: "shop", Name: "self"}},
		Now:   since.Add(5 * time.Minute), Ready: true, Pods: pods, Answers: map[types.UID]Answer{},
	}
	for _, p := range pods {
		s.Answers[p.UID] = Answer{Verdict: Allowed}
	}
	return s
}

func evicted(step Step) (names []string) {
	for _, p := range step.Evict {
		names = append(names, p.Name)
	}
	return names
}

func outcome(step Step) string {
	switch {
	case step.Done:
		return "stays"
	case len(step.Evict) > 0:
		return "evicted"
	case step.Blocker != "":
		return "blocks"
	default:
		return "awaited"
	}
}

func TestWhatADrainDoesWithEachPod(t *testing.T) {
	noDisruption, named := annotated(doNotDisruptAnnotation, "true"), madeWith(`{"f:spec":{"f:nodeName":{}}}`)
	for _, c := range []struct {
		pod corev1.Pod
		// The last two are set where they differ from the first.
		want, evictingUnmanaged, whileDown string
	}{
		{pod: pod("ordinary"), want: "evicted"},
		{pod: pod("self", bare), want: "stays"},
		{pod: pod("static", bare, annotated(corev1.MirrorPodAnnotationKey, "")), want: "stays"},
		{pod: pod("daemon", daemon, noDisruption), want: "stays"},
		{pod: pod("succeeded", bare, phase(corev1.PodSucceeded), deletedAt(0)), want: "stays"},
		{pod: pod("failed", noDisruption, phase(corev1.PodFailed)), want: "stays"},
		{pod: pod("bare", bare), want: "blocks", evictingUnmanaged: "evicted"},
		{pod: pod("bare and pending", bare, phase(corev1.PodPending)), want: "blocks", evictingUnmanaged: "evicted"},
		{pod: pod("bare and deleted", bare, deletedAt(5*time.Minute)), want: "awaited"},
		{pod: pod("not to be disrupted", noDisruption), want: "blocks"},
		{pod: pod("may be disrupted", annotated(doNotDisruptAnnotation, "false")), want: "evicted"},
		{pod: pod("overdue", deletedAt(time.Minute)), want: "blocks", whileDown: "stays"},
		{pod: pod("tolerant", tolerates("", "")), want: "evicted"},
		{pod: pod("new", cameSince), want: "evicted"},
		{pod: pod("new, tolerates all", cameSince, bare, tolerates("", "")), want: "stays"},
		{pod: pod("new, tolerates the cordon", cameSince, tolerates(corev1.TaintNodeUnschedulable, "NoSchedule")), want: "stays"},
		{pod: pod("new, tolerates another key", cameSince, tolerates("gpu", "")), want: "evicted"},
		{pod: pod("new, tolerates another effect", cameSince, tolerates("", "NoExecute")), want: "evicted"},
		{pod: pod("pinned", named), want: "evicted"},
		{pod: pod("new and pinned", cameSince, named), want: "stays"},
		{pod: pod("pinned by an operator", named, ofOperator), want: "evicted"},
		{pod: pod("new and pinned by an operator", cameSince, named, ofOperator), want: "stays"},
		{pod: pod("new, an operator's, and scheduled", cameSince, madeWith(`{"f:spec":{"f:containers":{}}}`), ofOperator), want: "evicted"},
		{pod: pod("new and copied by hand", cameSince, named, anothers), want: "evicted"},
		{pod: pod("new, bare and placed by hand", cameSince, named, anothers, bare), want: "blocks", evictingUnmanaged: "evicted"},
		{pod: pod("new and scheduled", cameSince, madeWith(`{"f:spec":{"f:containers":{}}}`)), want: "evicted"},
	} {
		check := func(s State, when, want string) {
			if got := outcome(Decide(s)); got != cmp.Or(want, c.want) {
				t.Errorf("the pod %q%s: %s, want %s", c.pod.Name, when, got, cmp.Or(want, c.want))
			}
		}
		lenient, down := state(c.pod), state(c.pod)
		lenient.EvictUnmanaged, down.Ready = true, false
		check(state(c.pod), "", c.want)
		check(lenient, " with evictUnmanagedPods", c.evictingUnmanaged)
		check(down, " on a node that is down", c.whileDown)
	}
}

func TestADrainBeginsOnlyWhenEveryPodMayLeave(t *testing.T) {
	for _, c := range []struct {
		db           Answer
		other        corev1.Pod
		first, later []string
	}{
		{Answer{Refused, "no room"}, pod("web"), nil, []string{"web"}},
		{Answer{Verdict: Going}, pod("web"), []string{"web"}, []string{"web"}},
		{Answer{Verdict: Allowed}, pod("notebook", bare), nil, []string{"db"}},
		{Answer{Hooked, "denied"}, pod("web"), []string{"db"}, []string{"web", "db"}},
		{Answer{Hooked, "denied"}, pod("notebook", bare), nil, []string{"db"}},
	} {
		s := state(pod("db"), c.other)
		s.Answers["db"] = c.db
		first := evicted(Decide(s))
		s.Begun = true
		if later := evicted(Decide(s)); !slices.Equal(first, c.first) || !slices.Equal(later, c.later) {
			t.Errorf("db has the answer %v, beside %s: evicts %v and, once begun, %v; want %v and %v", c.db, c.other.Name, first, later, c.first, c.later)
		}
	}
}

func TestAMessageNamesTheFirstBlockersAndCountsTheRest(t *testing.T) {
	s := state(pod("a", bare), pod("b"), pod("c", deletedAt(0)), pod("d", bare), pod("e", bare))
	s.Answers["b"] = Answer{Refused, "budget b has no room"}
	got := Decide(s).Blocker
	for _, want := range []string{
		"'kubectl delete pod -n shop a'", "'nodeseal hold w1'", "evictUnmanagedPods",
		"shop/b may not leave: budget b has no room", "shop/c was evicted but does not end; and 2 more",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("%q lacks %q", got, want)
		}
	}
}

func TestTheWaitForVolumesIsBounded(t *testing.T) {
	for _, c := range []struct {
		waited, timeout time.Duration
		ready, done     bool
	}{
		{119 * time.Second, time.Hour, true, false},
		{2 * time.Minute, time.Hour, true, true},
		{9 * time.Second, 10 * time.Second, true, false},
		{10 * time.Second, 10 * time.Second, true, true},
		{0, time.Hour, false, true},
	} {
		s := state()
		s.Volumes.Attachments = []storagev1.VolumeAttachment{{}}
		s.Volumes.Attachments[0].Spec.Source.PersistentVolumeName = new("pv")
		s.Timeout, s.Ready = c.timeout, c.ready
		s.EmptySince = Decide(s).EmptySince
		s.Now = s.Now.Add(c.waited)
		if step := Decide(s); step.Done != c.done || step.Ending() == c.done || slices.Contains(step.LeftAttached, "pv") != c.done {
			t.Errorf("%+v: got %+v", c, step)
		}
	}
}

func TestOnlyPodsThatStayKeepTheirClaims(t *testing.T) {
	volumes := func(p *corev1.Pod) {
		p.Spec.Volumes = []corev1.Volume{{Name: "data"}, {Name: "scratch"}, {Name: "config"}}
		p.Spec.Volumes[0].PersistentVolumeClaim = &corev1.PersistentVolumeClaimVolumeSource{ClaimName: p.Name}
		p.Spec.Volumes[1].Ephemeral = &corev1.EphemeralVolumeSource{}
	}
	s := state(pod("db", volumes), pod("logs", daemon, volumes), pod("over", daemon, volumes, phase(corev1.PodFailed)))
	want := []types.NamespacedName{{Namespace: "shop", Name: "logs"}, {Namespace: "shop", Name: "logs-scratch"}}
	if got := s.KeptClaims(); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestADrainDoesNotEndBeforeSchedulersHaveSeenItsCordon(t *testing.T) {
	s := state()
	s.CordonedAt = s.Now
	if Decide(s).Done {
		t.Error("it is done at once")
	}
	if s.Now = s.Now.Add(Settle); !Decide(s).Done {
		t.Error("it is not done later")
	}
}

func TestWhoseCordonItIs(t *testing.T) {
	const mark, cordon = `"f:metadata":{"f:annotations":{"f:nodeseal.io/cordoned":{}}}`, `"f:spec":{"f:unschedulable":{}}`
	for name, c := range map[string]struct {
		fields   []metav1.ManagedFieldsEntry
		anothers bool
	}{
		"no record":              {nil, false},
		"restored from a backup": {[]metav1.ManagedFieldsEntry{managed("restore", "{"+mark+","+cordon+"}")}, false},
		"set again by us":        {[]metav1.ManagedFieldsEntry{managed("restore", "{"+mark+"}"), managed(CordonManager, "{"+cordon+"}")}, false},
		"set again by a person":  {[]metav1.ManagedFieldsEntry{managed(CordonManager, "{"+mark+"}"), managed("kubectl", "{"+cordon+"}")}, true},
	} {
		if got := CordonIsAnothers(&corev1.Node{ObjectMeta: metav1.ObjectMeta{ManagedFields: c.fields}}); got != c.anothers {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
