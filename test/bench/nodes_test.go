package bench

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

const (
	lightAgentName = "light-agent"
	// statusPeriod is how often a kubelet writes a Node that has not changed. Its other heartbeat,
	// the Lease, is left out: the controller does not watch those.
	statusPeriod = 5 * time.Minute
)

func nodeName(i int) string { return fmt.Sprintf("worker-%05d.eu-1.example.internal", i) }

// realisticNode has the labels of a cloud's node, and the 50 images that a kubelet reports at most.
func realisticNode(i int) *corev1.Node {
	name, now := nodeName(i), metav1.Now()
	room := corev1.ResourceList{"cpu": resource.MustParse("16"), "memory": resource.MustParse("64Gi"), "pods": resource.MustParse("110"), "ephemeral-storage": resource.MustParse("200Gi")}
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: name,
			Labels: map[string]string{
				corev1.LabelHostname: name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64", "beta.kubernetes.io/os": "linux", "beta.kubernetes.io/arch": "amd64",
				corev1.LabelTopologyRegion: "eu-1", corev1.LabelTopologyZone: fmt.Sprint("eu-1-", i%3), corev1.LabelInstanceTypeStable: "general-16",
				"example.com/pool": fmt.Sprint("pool-", i%10), "example.com/rack": fmt.Sprint("rack-", i/40), "example.com/capacity": "on-demand", "example.com/image": "linux-2026.1",
			},
			Annotations: map[string]string{"node.alpha.kubernetes.io/ttl": "0", "volumes.kubernetes.io/controller-managed-attach-detach": "true"},
		},
		Spec: corev1.NodeSpec{ProviderID: "example://eu-1/" + name},
		Status: corev1.NodeStatus{
			Capacity: room, Allocatable: room,
			Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: fmt.Sprintf("10.1.%d.%d", i/250, i%250+1)}, {Type: corev1.NodeHostName, Address: name}},
			NodeInfo:  corev1.NodeSystemInfo{MachineID: fmt.Sprintf("%032x", i), KernelVersion: "6.12.0", ContainerRuntimeVersion: "containerd://2.1.4", KubeletVersion: "v1.34.3"},
		},
	}
	for _, kind := range []corev1.NodeConditionType{corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure, corev1.NodeReady} {
		node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{
			Type: kind, Status: corev1.ConditionFalse, LastHeartbeatTime: now, LastTransitionTime: now, Reason: "KubeletSaysSo", Message: "the kubelet has posted this status",
		})
	}
	node.Status.Conditions[3].Status = corev1.ConditionTrue
	for n := range 50 {
		image := fmt.Sprint("registry.example.com/platform/service-", n)
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{
			Names: []string{fmt.Sprintf("%s@sha256:%x", image, sha256.Sum256([]byte(image))), image + ":v1.2.3"}, SizeBytes: 100 << 20,
		})
	}
	return node
}

// lightFleet is nodes that heartbeat, and their agents, which keep to the protocol but have no hosts.
type lightFleet struct {
	// opening lets one watch start at a time. Else each would find the shared connections full, and dial its own.
	opening sync.Mutex

	mu sync.Mutex
	// turn is how long a turn lasts on average.
	turn time.Duration
	// given and finished are when turns reached their nodes and when nodes finished them, in order.
	given, finished []time.Time
	reported        int
}

// startNodes registers nodes and runs them until stop is called.
func (r *rig) startNodes(count int) (fleet *lightFleet, stop func()) {
	nodes := r.cluster.Clientset.CoreV1().Nodes()
	var creating errgroup.Group
	creating.SetLimit(8)
	for i := range count {
		creating.Go(func() error {
			_, err := nodes.Create(r.Context(), realisticNode(i), metav1.CreateOptions{})
			return err
		})
	}
	r.must(creating.Wait())

	fleet = &lightFleet{}
	ctx, cancel := context.WithCancel(r.Context())
	var running sync.WaitGroup
	run := func(step func() error) {
		running.Go(func() {
			for ctx.Err() == nil {
				if err := step(); err != nil && ctx.Err() == nil {
					r.Log(err)
					time.Sleep(time.Second)
				}
			}
		})
	}
	for i := range count {
		agent := &lightAgent{fleet: fleet, name: nodeName(i), client: r.agentClient(nodeName(i)), random: rand.New(rand.NewPCG(1, uint64(i)))}
		run(func() error { return agent.follow(ctx) })
	}
	beats, next := time.Tick(statusPeriod/time.Duration(count)), 0
	run(func() error {
		now := <-beats
		next++
		patch := fmt.Appendf(nil, `{"status":{"conditions":[{"type":"Ready","lastHeartbeatTime":%q}]}}`, now.UTC().Format(time.RFC3339))
		_, err := nodes.Patch(ctx, nodeName(next%count), types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
		return err
	})
	return fleet, func() { cancel(); running.Wait() }
}

// agentClient acts as the agent of one node, under the shipped RBAC and admission policy.
func (r *rig) agentClient(node string) rest.Interface {
	config := rest.CopyConfig(r.cluster.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: agentUser, Extra: map[string][]string{"authentication.kubernetes.io/node-name": {node}}}
	config.GroupVersion, config.APIPath, config.UserAgent = &v1alpha1.GroupVersion, "/apis", lightAgentName
	config.NegotiatedSerializer = serializer.NewCodecFactory(r.admin.Scheme()).WithoutConversion()
	client, err := rest.RESTClientFor(config)
	r.must(err)
	return client
}

// locked runs do with the fleet to itself.
func (f *lightFleet) locked(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

type lightAgent struct {
	fleet  *lightFleet
	name   string
	client rest.Interface
	random *rand.Rand
	// config is the NodeConfig as last seen or written.
	config *v1alpha1.NodeConfig
}

// follow acts on the NodeConfig until its watch ends or a write fails.
func (a *lightAgent) follow(ctx context.Context) error {
	a.fleet.opening.Lock()
	watcher, err := a.client.Get().Resource("nodeconfigs").Param("watch", "true").Param("resourceVersion", "0").
		Param("fieldSelector", fields.OneTermEqualSelector("metadata.name", a.name).String()).Watch(ctx)
	a.fleet.opening.Unlock()
	if err != nil {
		return err
	}
	defer watcher.Stop()
	a.config = nil
	for event := range watcher.ResultChan() {
		seen, ok := event.Object.(*v1alpha1.NodeConfig)
		if !ok || a.config != nil && seen.Generation <= a.config.Generation {
			continue
		}
		if a.config = seen; len(seen.Status.Conditions) == 0 {
			if err := a.report(ctx, v1alpha1.AppliedReason); err != nil {
				return err
			}
			a.fleet.locked(func() { a.fleet.reported++ })
		}
		if seen.Spec.Turn > seen.Status.Turn {
			if err := a.takeTurn(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *lightAgent) takeTurn(ctx context.Context) error {
	spec, status := a.config.Spec, &a.config.Status
	if !spec.Withdrawn {
		var average time.Duration
		a.fleet.locked(func() { average, a.fleet.given = a.fleet.turn, append(a.fleet.given, time.Now()) })
		if err := a.client.Get().Resource("nodeconfigrevisions").Name(spec.Revision).Do(ctx).Error(); err != nil {
			return err
		}
		status.StartedTurn = spec.Turn
		// The rollout that only sets the fleet up has turns of no length, and saves itself the claim.
		if average > 0 {
			if err := a.report(ctx, v1alpha1.ApplyingReason); err != nil {
				return err
			}
			time.Sleep(average/2 + time.Duration(a.random.Int64N(int64(average))))
		}
		a.fleet.locked(func() { a.fleet.finished = append(a.fleet.finished, time.Now()) })
		status.Revision, status.Commit, status.AppliedAt = spec.Revision, spec.Commit, new(metav1.NowMicro())
	}
	status.Turn = spec.Turn
	return a.report(ctx, v1alpha1.AppliedReason)
}

func (a *lightAgent) report(ctx context.Context, reason string) error {
	status := &a.config.Status
	condition, state := metav1.Condition{Type: v1alpha1.ConfigAppliedCondition, Status: metav1.ConditionTrue, Reason: reason, ObservedGeneration: a.config.Generation}, "applied"
	if status.Ready = reason == v1alpha1.AppliedReason; !status.Ready {
		condition.Status, state = metav1.ConditionFalse, "pending"
	}
	meta.SetStatusCondition(&status.Conditions, condition)
	status.NCIState = nil
	for _, name := range a.config.Spec.NodeConfigItems {
		status.NCIState = append(status.NCIState, v1alpha1.ItemState{Name: name, State: state})
	}
	return a.client.Put().Resource("nodeconfigs").Name(a.name).SubResource("status").Body(a.config).Do(ctx).Into(a.config)
}
