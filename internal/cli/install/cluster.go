package install

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/cli/inspect"
	"github.com/nodeseal/nodeseal/internal/cli/levers"
)

// Cluster is where to install.
type Cluster struct {
	Client    client.Client
	Discovery discovery.DiscoveryInterface
	// Say reports a step that is done, and Tell what is being waited for.
	Say, Tell func(string)
}

var controllerKey = client.ObjectKey{Namespace: Namespace, Name: controllerName}

// absent reports whether an error only says that an object, or its whole kind, is not there.
func absent(err error) bool { return apierrors.IsNotFound(err) || meta.IsNoMatchError(err) }

// CheckVersion fails if the API server cannot be reached, or is too old for the admission policies.
func CheckVersion(cfg *rest.Config) error {
	server, err := discovery.NewDiscoveryClientForConfig(cfg)
	if err != nil {
		return err
	}
	info, err := server.ServerVersion()
	if err != nil {
		return fmt.Errorf("reach the cluster: %w", err)
	}
	if v, err := version.ParseGeneric(info.GitVersion); err == nil && v.LessThan(version.MajorMinor(1, 32)) {
		return fmt.Errorf("the cluster runs Kubernetes %s, and Nodeseal needs 1.32 or later", info.GitVersion)
	}
	return nil
}

// CheckRights fails unless the user may do all of verbs to everything that Nodeseal consists of.
func (c Cluster) CheckRights(ctx context.Context, verbs ...string) error {
	objects, err := manifests("")
	if err != nil {
		return err
	}
	needs := []authorizationv1.ResourceAttributes{{Resource: "secrets", Namespace: Namespace}, {Group: v1alpha1.GroupVersion.Group, Resource: "gitsources"}}
	for _, obj := range objects {
		kind := obj.GroupVersionKind()
		mapping, err := c.Client.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
		if err != nil {
			return err
		}
		if need := (authorizationv1.ResourceAttributes{Group: kind.Group, Resource: mapping.Resource.Resource, Namespace: obj.GetNamespace()}); !slices.Contains(needs, need) {
			needs = append(needs, need)
		}
	}
	for _, need := range needs {
		for _, need.Verb = range verbs {
			review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &need}}
			if err := c.Client.Create(ctx, review); err != nil {
				return fmt.Errorf("check your rights: %w", err)
			}
			if !review.Status.Allowed {
				return fmt.Errorf("you may not %s %s in this cluster; this takes an administrator", need.Verb, need.Resource)
			}
		}
	}
	return nil
}

// Read returns what the cluster has. With no name, the source is the only one.
func (c Cluster) Read(ctx context.Context, name string) (Present, error) {
	p := Present{Secrets: map[string]map[string][]byte{}}
	if err := inspect.Await(ctx, c.Tell, c.lastOneGone); err != nil {
		return p, err
	}
	var controller appsv1.Deployment
	if err := c.Client.Get(ctx, controllerKey, &controller); err == nil {
		p.Image = controller.Spec.Template.Spec.Containers[0].Image
	} else if !absent(err) {
		return p, err
	}
	var secrets corev1.SecretList
	if err := c.Client.List(ctx, &secrets, client.InNamespace(Namespace)); err != nil {
		return p, err
	}
	for _, secret := range secrets.Items {
		if secret.DeletionTimestamp == nil {
			p.Secrets[secret.Name] = secret.Data
		}
	}
	var sources v1alpha1.GitSourceList
	if err := c.Client.List(ctx, &sources); err != nil && !absent(err) {
		return p, err
	}
	var names []string
	for i, src := range sources.Items {
		if names = append(names, src.Name); src.Name == name || name == "" {
			p.Source = &sources.Items[i]
		} else {
			p.Others = append(p.Others, &sources.Items[i])
		}
	}
	if name == "" && len(names) > 1 {
		return p, fmt.Errorf("pass --name with one of the GitSources, %s, or with a new one", strings.Join(names, ", "))
	}
	return p, nil
}

// Apply writes a setup. It can be repeated, also after it was cut short.
func (c Cluster) Apply(ctx context.Context, s *Setup) error {
	objects, err := manifests(s.Image)
	if err != nil {
		return err
	}
	for _, obj := range objects {
		if err := c.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(obj), client.FieldOwner("nodeseal"), client.ForceOwnership); err != nil {
			return fmt.Errorf("apply %s %s: %w", obj.GetKind(), obj.GetName(), err)
		}
	}
	for name, data := range s.secrets {
		secret := newSecret(name, data)
		if _, exists := s.present.Secrets[name]; exists {
			err = c.Client.Patch(ctx, secret, client.MergeFrom(newSecret(name, s.present.Secrets[name])))
		} else {
			err = c.Client.Create(ctx, secret)
		}
		if err != nil {
			return fmt.Errorf("write the Secret %s: %w", name, err)
		}
	}
	err = inspect.Await(ctx, c.Tell, func(ctx context.Context) (string, error) {
		err := c.writeSource(ctx, s)
		if absent(err) || apierrors.IsMethodNotSupported(err) || isUnknownField(err) {
			return "waiting for the API server to serve the new kinds", nil
		} else if err != nil {
			return "", inspect.Final(fmt.Errorf("write the GitSource %s: %w", s.Source.Name, err))
		}
		return "", nil
	})
	if err == nil {
		c.Say(fmt.Sprintf("applied %d objects with the image %s, and the GitSource %s", len(objects), imageOf(objects), s.Source.Name))
	}
	return err
}

func (c Cluster) writeSource(ctx context.Context, s *Setup) error {
	// An API server that has yet to load the new kind would otherwise drop a new field in silence.
	strict := client.WithFieldValidation(c.Client, client.FieldValidation("Strict"))
	for _, other := range s.AlsoInsecure {
		allowed := other.DeepCopy()
		allowed.Spec.InsecureHTTP = true
		if err := strict.Patch(ctx, allowed, client.MergeFrom(other)); err != nil {
			return err
		}
		c.Say("warning: the GitSource " + other.Name + " uses plain HTTP too, and now has insecureHTTP")
	}
	if s.present.Source == nil {
		return strict.Create(ctx, s.Source.DeepCopy())
	}
	return strict.Patch(ctx, s.Source.DeepCopy(), client.MergeFrom(s.present.Source))
}

func isUnknownField(err error) bool {
	return err != nil && strings.Contains(err.Error(), "unknown field")
}

func imageOf(objects []*unstructured.Unstructured) string {
	containers, _, _ := unstructured.NestedSlice(objects[len(objects)-1].Object, "spec", "template", "spec", "containers")
	return fmt.Sprint(containers[0].(map[string]any)["image"])
}

// lastOneGone waits out the namespace of an uninstall, whose Secrets are about to go.
func (c Cluster) lastOneGone(ctx context.Context) (string, error) {
	var namespace corev1.Namespace
	if err := c.Client.Get(ctx, client.ObjectKey{Name: Namespace}, &namespace); err != nil || namespace.DeletionTimestamp == nil {
		return "", client.IgnoreNotFound(err)
	}
	return "waiting for the old namespace " + Namespace + " to go", nil
}

// AwaitController returns when the controller runs as it was applied.
func (c Cluster) AwaitController(ctx context.Context) error {
	return inspect.Await(ctx, c.Tell, func(ctx context.Context) (string, error) {
		var d appsv1.Deployment
		if err := c.Client.Get(ctx, controllerKey, &d); err != nil {
			return "", err
		}
		if s := d.Status; s.ObservedGeneration >= d.Generation && s.AvailableReplicas > 0 && s.UpdatedReplicas == s.Replicas {
			return "", nil
		}
		var pods corev1.PodList
		if err := c.Client.List(ctx, &pods, client.InNamespace(Namespace), client.MatchingLabels(d.Spec.Selector.MatchLabels)); err != nil {
			return "", err
		}
		return starting(pods.Items, d.Spec.Template.Spec.Containers[0].Image)
	})
}

// starting says why the pods with an image are not ready.
func starting(pods []corev1.Pod, image string) (string, error) {
	const waiting = "waiting for the controller to start"
	for _, pod := range pods {
		if pod.Spec.Containers[0].Image != image || pod.DeletionTimestamp != nil {
			continue
		}
		for _, container := range pod.Status.ContainerStatuses {
			switch state := container.State.Waiting; {
			case state == nil:
			case slices.Contains([]string{"ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"}, state.Reason):
				return "", inspect.Final(fmt.Errorf("%s cannot get the image %s (%s); run this again with an --image that the nodes can pull", pod.Spec.NodeName, image, state.Message))
			default:
				return strings.TrimSpace(waiting + ": " + state.Reason + " " + state.Message), nil
			}
		}
		for _, condition := range pod.Status.Conditions {
			if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
				return waiting + ": " + condition.Message, nil
			}
		}
	}
	return waiting, nil
}

// AwaitSync returns when the controller has read the repository and applied a commit.
func (c Cluster) AwaitSync(ctx context.Context, name string) error {
	request, err := levers.Poll(ctx, c.Client, name)
	if err != nil {
		return err
	}
	state, err := inspect.Follow(ctx, c.Client, inspect.Goal{Source: name, Request: request}, c.Tell)
	if err != nil {
		return errors.Join(errors.New("it is installed, but does not sync; 'nodeseal status' shows when it does"), err)
	}
	c.Say("the controller has " + state.Sync.Message)
	return nil
}
