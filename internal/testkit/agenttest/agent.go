// Package agenttest runs the agent's real decisions on a made-up host, against a real API server.
// It is for tests that need reboots, and for benchmarks that need thousands of nodes.
package agenttest

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/agent/decide"
	"github.com/nodeseal/nodeseal/internal/sealed"
)

// publicKey serves every made-up host, since none opens a value.
var publicKey = sealed.NewKey().Public()

// An Agent serves one node.
type Agent struct {
	// Before, if set, is called before each move. It may take its time, as a real host does.
	Before func(decide.Move)

	name   string
	client rest.Interface
	// config is the NodeConfig as last seen or written, and revision the last one fetched.
	config   *v1alpha1.NodeConfig
	revision *v1alpha1.NodeConfigRevision

	mu      sync.Mutex
	host    Host
	touched chan struct{}
}

// New returns the agent of a node on which nothing has been applied. It does nothing until Follow.
func New(config *rest.Config, node string) (*Agent, error) {
	codecs, err := newCodecs()
	if err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.GroupVersion, config.APIPath, config.NegotiatedSerializer = &v1alpha1.GroupVersion, "/apis", codecs
	client, err := rest.RESTClientFor(config)
	return &Agent{name: node, client: client, touched: make(chan struct{}, 1)}, err
}

var newCodecs = sync.OnceValues(func() (runtime.NegotiatedSerializer, error) {
	scheme := runtime.NewScheme()
	err := v1alpha1.AddToScheme(scheme)
	return serializer.NewCodecFactory(scheme).WithoutConversion(), err
})

// Host returns a copy of the host as it is now.
func (a *Agent) Host() Host {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.host
}

// Change changes the host, and has the agent look at it.
func (a *Agent) Change(change func(*Host)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change(&a.host)
	select {
	case a.touched <- struct{}{}:
	default:
	}
}

// opening lets one watch start at a time. Else each would find the shared connections full, and dial its own.
var opening sync.Mutex

// Follow acts on the NodeConfig until its watch ends or a request fails. Call it again to go on.
func (a *Agent) Follow(ctx context.Context) error {
	opening.Lock()
	watcher, err := a.client.Get().Resource("nodeconfigs").Param("watch", "true").Param("resourceVersion", "0").
		Param("fieldSelector", fields.OneTermEqualSelector("metadata.name", a.name).String()).Watch(ctx)
	opening.Unlock()
	if err != nil {
		return err
	}
	defer watcher.Stop()
	for a.config = nil; ; {
		select {
		case <-a.touched:
		case event, open := <-watcher.ResultChan():
			if !open {
				return nil
			}
			a.see(event)
		}
		for again := a.config != nil; again; {
			if again, err = a.step(ctx); err != nil {
				return err
			}
		}
	}
}

// see passes over the echoes of the agent's own writes, which may be older than what it has.
func (a *Agent) see(event watch.Event) {
	seen, ok := event.Object.(*v1alpha1.NodeConfig)
	switch {
	case !ok || event.Type == watch.Deleted:
		a.config = nil
	case a.config == nil || seen.Generation > a.config.Generation:
		a.config = seen
	}
}

// step does the one thing that is due, and says whether another may be due at once.
func (a *Agent) step(ctx context.Context) (again bool, err error) {
	host := a.Host()
	facts := host.facts()
	if decide.KeepsSources(a.config, facts) {
		a.Change(func(h *Host) { h.Sources = a.config.Spec.Sources })
	}
	move := decide.NextMove(a.config, facts)
	if a.Before != nil {
		a.Before(move)
	}
	next := a.config.DeepCopy()
	switch move {
	case decide.TakeUp:
		next.Status.StartedTurn = next.Spec.Turn
	case decide.CarryOut:
		if !host.stuck(next.Spec.Allow) {
			return true, a.carryOut(ctx)
		}
	case decide.EndTurn:
		facts.Ending = true
	case decide.Watch:
	}
	next.Status = decide.Report(next, facts)
	next.Status.PublicKey = publicKey
	if equality.Semantic.DeepEqual(next.Status, a.config.Status) {
		return false, nil
	}
	a.config = new(v1alpha1.NodeConfig)
	return true, a.client.Put().Resource("nodeconfigs").Name(a.name).SubResource("status").Body(next).Do(ctx).Into(a.config)
}

func (a *Agent) carryOut(ctx context.Context) error {
	if name := a.config.Spec.Revision; a.revision == nil || a.revision.Name != name {
		revision := new(v1alpha1.NodeConfigRevision)
		if err := a.client.Get().Resource("nodeconfigrevisions").Name(name).Do(ctx).Into(revision); err != nil {
			return err
		}
		a.revision = revision
	}
	a.Change(func(h *Host) { h.carryOut(a.config, a.revision.Spec) })
	return nil
}
