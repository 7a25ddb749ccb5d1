package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/connrotation"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/redial"
	"github.com/nodeseal/nodeseal/internal/sealed"
)

const requestTimeout = 15 * time.Second

// errStale says that the NodeConfig changed after it was read. The watch brings the new one.
var errStale = errors.New("the NodeConfig has changed")

// api is all that the agent asks of the API server.
type api struct {
	name   string
	client rest.Interface
	// key opens what the controller seals for this node. Every status tells of its public half.
	key sealed.Key
	// fresh is a client whose connections are closed after each use, by hangUp.
	fresh  rest.Interface
	hangUp func()

	informer cache.Controller
	store    cache.Store
	changed  chan struct{}
	// written is the answer to the last write, which the watch may not have brought yet.
	written *v1alpha1.NodeConfig
	// listed says that the informer has listed since that write. Resource versions go back when the
	// store is restored, so written may then look newer than it is.
	listed atomic.Bool
}

func newAPI(config *rest.Config, name string, key sealed.Key) (*api, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(v1alpha1.AddToScheme(scheme), corev1.AddToScheme(scheme), coordinationv1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.GroupVersion, config.APIPath = &v1alpha1.GroupVersion, "/apis"
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.UserAgent, config.QPS = "nodeseal-agent", -1

	a := &api{name: name, key: key, changed: make(chan struct{}, 1)}
	var err error
	if a.client, err = rest.RESTClientFor(config); err != nil {
		return nil, err
	}
	dialer := connrotation.NewDialer(new(net.Dialer).DialContext)
	config.Dial = dialer.DialContext // a dialer of its own gives it a transport of its own
	fresh, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, err
	}
	a.fresh, a.hangUp = fresh, dialer.CloseAll

	notify := func(any) { a.notify() }
	own := cache.NewFilteredListWatchFromClient(a.client, "nodeconfigs", "", func(o *metav1.ListOptions) {
		o.FieldSelector = fields.OneTermEqualSelector("metadata.name", name).String()
		if !o.Watch || o.SendInitialEvents != nil {
			a.listed.Store(true)
		}
	})
	a.store, a.informer = cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: redial.Promptly(own),
		ObjectType:    &v1alpha1.NodeConfig{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc: notify, DeleteFunc: notify, UpdateFunc: func(_, obj any) { notify(obj) },
		},
	})
	return a, nil
}

func (a *api) notify() {
	select {
	case a.changed <- struct{}{}:
	default:
	}
}

// untilChanged returns a context that ends when the NodeConfig changes. The loop is woken all the same.
func (a *api) untilChanged(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	changed := make(chan bool)
	go func() {
		select {
		case <-a.changed:
			cancel()
			changed <- true
		case <-ctx.Done():
			changed <- false
		}
	}()
	return ctx, func() {
		if cancel(); <-changed {
			a.notify()
		}
	}
}

// nodeConfig returns the newest that is known, or nil. It must not be changed.
func (a *api) nodeConfig() *v1alpha1.NodeConfig {
	obj, _, _ := a.store.GetByKey(a.name)
	nc, _ := obj.(*v1alpha1.NodeConfig)
	if nc != nil && a.written != nil && a.written.UID == nc.UID && !a.listed.Load() {
		if order, err := resourceversion.CompareResourceVersion(a.written.ResourceVersion, nc.ResourceVersion); err == nil && order > 0 {
			return a.written
		}
	}
	a.written = nil
	return nc
}

// writeStatus writes a status that differs, under the resourceVersion of nc.
func (a *api) writeStatus(ctx context.Context, nc *v1alpha1.NodeConfig, status v1alpha1.NodeConfigStatus) error {
	status.PublicKey = a.key.Public()
	if equality.Semantic.DeepEqual(nc.Status, status) {
		return nil
	}
	next, written := nc.DeepCopy(), &v1alpha1.NodeConfig{}
	next.Status = *status.DeepCopy()
	for i := range next.Status.Conditions {
		next.Status.Conditions[i].ObservedGeneration = nc.Generation
	}
	a.written = nil
	a.listed.Store(false)
	err := a.client.Put().Timeout(requestTimeout).Resource("nodeconfigs").Name(a.name).SubResource("status").Body(next).Do(ctx).Into(written)
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return errStale
	} else if err != nil {
		return fmt.Errorf("write the status of NodeConfig %s: %w", a.name, err)
	}
	a.written = written
	return nil
}

func (a *api) revision(ctx context.Context, name string) (*v1alpha1.NodeConfigRevision, error) {
	revision := &v1alpha1.NodeConfigRevision{}
	if err := a.client.Get().Timeout(requestTimeout).Resource("nodeconfigrevisions").Name(name).Do(ctx).Into(revision); err != nil {
		return nil, fmt.Errorf("get revision %s: %w", name, err)
	}
	return revision, nil
}

func (a *api) node(ctx context.Context) (draft.Node, error) {
	var node corev1.Node
	if err := a.client.Get().Timeout(requestTimeout).AbsPath("/api/v1/nodes", a.name).Do(ctx).Into(&node); err != nil && !apierrors.IsNotFound(err) {
		return draft.Node{}, fmt.Errorf("get Node %s: %w", a.name, err)
	}
	known := draft.Node{Name: a.name, ProviderID: node.Spec.ProviderID}
	if i := slices.IndexFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool { return a.Type == corev1.NodeInternalIP }); i >= 0 {
		known.IP = node.Status.Addresses[i].Address
	}
	return known, nil
}

// witness looks at the node over a new connection, since a firewall lets an old one live on.
func (a *api) witness(ctx context.Context) (s transaction.Sighting, err error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	defer a.hangUp()
	var node corev1.Node
	if err := a.fresh.Get().Resource("nodeconfigs").Name(a.name).Do(ctx).Error(); err != nil && !apierrors.IsNotFound(err) {
		return s, err
	}
	if err := a.fresh.Get().AbsPath("/api/v1/nodes", a.name).Do(ctx).Into(&node); err != nil && !apierrors.IsNotFound(err) {
		return s, err
	}
	for _, c := range node.Status.Conditions {
		if strings.HasSuffix(string(c.Type), "Pressure") && c.Status == corev1.ConditionTrue {
			s.Pressure = append(s.Pressure, string(c.Type))
		}
	}
	var lease coordinationv1.Lease
	err = a.fresh.Get().AbsPath("/apis/coordination.k8s.io/v1/namespaces", corev1.NamespaceNodeLease, "leases", a.name).Do(ctx).Into(&lease)
	if err != nil && !apierrors.IsNotFound(err) {
		return s, err
	}
	if renewed := lease.Spec.RenewTime; renewed != nil && time.Since(renewed.Time) < time.Minute {
		s.Heartbeat = renewed.Time
	}
	return s, nil
}
