package bench

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/agent/decide"
	"github.com/nodeseal/nodeseal/internal/testkit/agenttest"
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

// lightFleet is nodes that heartbeat, and their agents, which make the real decisions on made-up hosts.
type lightFleet struct {
	*rig
	ctx     context.Context
	running sync.WaitGroup

	mu sync.Mutex
	// places has one node for each of the fleet's size. A node that replaces another takes its place.
	places     []lightNode
	registered int
	// turn is how long a turn lasts on average.
	turn time.Duration
	// given and finished are when turns reached their nodes and when nodes finished them, in order.
	given, finished []time.Time
}

type lightNode struct {
	name      string
	stopAgent context.CancelFunc
}

// startNodes registers nodes and runs them until stop is called.
func (r *rig) startNodes(count int) (fleet *lightFleet, stop func()) {
	ctx, cancel := context.WithCancel(r.Context())
	fleet = &lightFleet{rig: r, ctx: ctx, places: make([]lightNode, count), registered: count}
	var creating errgroup.Group
	creating.SetLimit(8)
	for i := range count {
		creating.Go(func() (err error) {
			fleet.places[i], err = fleet.register(i)
			return err
		})
	}
	r.must(creating.Wait())

	beats, next := time.Tick(statusPeriod/time.Duration(count)), 0
	fleet.repeat(ctx, func() error {
		select {
		case <-ctx.Done():
			return nil
		case <-beats:
		}
		var name string
		next++
		fleet.locked(func() { name = fleet.places[next%count].name })
		return client.IgnoreNotFound(fleet.patchReady(name, "lastHeartbeatTime", time.Now().UTC().Format(time.RFC3339)))
	})
	return fleet, func() { cancel(); fleet.running.Wait() }
}

// repeat runs step in the background until ctx ends.
func (f *lightFleet) repeat(ctx context.Context, step func() error) {
	f.running.Go(func() {
		for ctx.Err() == nil {
			if err := step(); err != nil && ctx.Err() == nil {
				f.Log(err)
				time.Sleep(time.Second)
			}
		}
	})
}

// locked runs do with the fleet to itself.
func (f *lightFleet) locked(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

// patchReady sets one field of a Node's Ready condition.
func (f *lightFleet) patchReady(node, field, value string) error {
	patch := fmt.Appendf(nil, `{"status":{"conditions":[{"type":"Ready",%q:%q}]}}`, field, value)
	_, err := f.cluster.Clientset.CoreV1().Nodes().Patch(f.ctx, node, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}

// register creates a Node and starts its agent, under the shipped RBAC and admission policy.
func (f *lightFleet) register(number int) (lightNode, error) {
	name := nodeName(number)
	if _, err := f.cluster.Clientset.CoreV1().Nodes().Create(f.ctx, realisticNode(number), metav1.CreateOptions{}); err != nil {
		return lightNode{}, err
	}
	config := rest.CopyConfig(f.cluster.Config)
	config.UserAgent = lightAgentName
	config.Impersonate = rest.ImpersonationConfig{UserName: agentUser, Extra: map[string][]string{"authentication.kubernetes.io/node-name": {name}}}
	agent, err := agenttest.New(config, name)
	if err != nil {
		return lightNode{}, err
	}
	ctx, stopAgent := context.WithCancel(f.ctx)
	random := rand.New(rand.NewPCG(1, uint64(number)))
	agent.Before = func(move decide.Move) {
		switch move {
		case decide.TakeUp:
			f.locked(func() { f.given = append(f.given, time.Now()) })
		case decide.CarryOut:
			f.sleepThroughTurn(ctx, random)
		}
	}
	f.repeat(ctx, func() error { return agent.Follow(ctx) })
	return lightNode{name, stopAgent}, nil
}

func (f *lightFleet) sleepThroughTurn(ctx context.Context, random *rand.Rand) {
	var average time.Duration
	f.locked(func() { average = f.turn })
	select {
	case <-ctx.Done():
	case <-time.After(time.Duration(float64(average) * (0.5 + random.Float64()))):
	}
	f.locked(func() { f.finished = append(f.finished, time.Now()) })
}

// awaitReports waits until the agent of every node has written its status.
func (f *lightFleet) awaitReports() {
	f.eventually("every agent has reported", func() bool {
		time.Sleep(2 * time.Second) // the list is large
		var configs v1alpha1.NodeConfigList
		f.must(f.admin.List(f.ctx, &configs))
		silent := func(nc v1alpha1.NodeConfig) bool { return len(nc.Status.Conditions) == 0 }
		return len(configs.Items) == len(f.places) && !slices.ContainsFunc(configs.Items, silent)
	})
}
