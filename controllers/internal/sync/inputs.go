package sync

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/controllers/internal/objectset"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/source"
	"github.com/nodeseal/nodeseal/source/trust"
)

// inputs are what a poll needs from the cluster, besides the GitSource.
type inputs struct {
	// version changes with the spec, the Secrets and groupObstacles. A poll of another version is void.
	version           string
	credentials, keys map[string][]byte
	groupObstacles    map[string]string
	failure           *failure
}

func (r *reconciler) readInputs(ctx context.Context, src *v1alpha1.GitSource, obstacles map[string]string) inputs {
	in := inputs{version: fmt.Sprint(src.Generation, obstacles), groupObstacles: obstacles}
	read := func(ref *v1alpha1.SecretRef, field string) map[string][]byte {
		if ref == nil {
			return nil
		}
		var secret corev1.Secret
		err := r.client.Get(ctx, client.ObjectKey{Namespace: r.namespace, Name: ref.Name}, &secret)
		if apierrors.IsNotFound(err) {
			err = fmt.Errorf("there is no Secret %s in the namespace %s", ref.Name, r.namespace)
		}
		if err != nil {
			in.failure = &failure{reason: reasonSecretNotFound, err: fmt.Errorf("%s: %w", field, err), stalled: true}
		}
		in.version += " " + secret.ResourceVersion
		return secret.Data
	}
	in.credentials = read(src.Spec.SecretRef, "secretRef")
	if src.Spec.Verify.Mode != v1alpha1.VerifyNone {
		in.keys = read(src.Spec.Verify.SecretRef, "verify.secretRef")
	}
	return in
}

// groupObstacles leaves out the objects of a source that is gone, since another may adopt them.
func groupObstacles(name string, sources []v1alpha1.GitSource, live []v1alpha1.Object) map[string]string {
	exists := map[string]bool{}
	for _, src := range sources {
		exists[src.Name] = true
	}
	var own, others []v1alpha1.Object
	for _, obj := range live {
		if owner := objectset.Owner(obj); owner == name {
			own = append(own, obj)
		} else if exists[owner] {
			others = append(others, obj)
		}
	}
	return desired.GroupObstacles(own, others)
}

func (in inputs) request(src *v1alpha1.GitSource) (source.Request, *failure) {
	verify := src.Spec.Verify
	req := source.Request{
		URL: src.Spec.URL, Credentials: in.credentials, InsecureHTTP: src.Spec.InsecureHTTP, Ref: source.Ref(ref(src)), Anchor: anchor(src),
		Policy: trust.Policy{Mode: trust.Mode(verify.Mode), Threshold: int(verify.Threshold), KeysPath: string(verify.KeysPath)},
	}
	if in.failure != nil || verify.Mode == v1alpha1.VerifyNone {
		return req, in.failure
	}
	var err error
	if req.Policy.Keys, err = trust.ParseKeys(in.keys); err != nil {
		return req, &failure{reason: reasonInvalidKeys, err: fmt.Errorf("the Secret %s: %w", verify.SecretRef.Name, err), stalled: true}
	}
	return req, nil
}

func ref(src *v1alpha1.GitSource) v1alpha1.GitRef { return *cmp.Or(src.Spec.Ref, &v1alpha1.GitRef{}) }

// anchoredBy sums up the settings by which an administrator moves the anchor.
func anchoredBy(src *v1alpha1.GitSource) string {
	r := ref(src)
	var parts []string
	for _, part := range [][2]string{{"branch", r.Branch}, {"tag", r.Tag}, {"commit", r.Commit}, {"since", src.Spec.Verify.Since}} {
		if part[1] != "" {
			parts = append(parts, part[0]+"="+part[1])
		}
	}
	return strings.Join(parts, " ")
}

// anchor is the commit that every later one must descend from: since when it or the ref has just
// changed, else the last one that was verified.
func anchor(src *v1alpha1.GitSource) string {
	_, last, _ := strings.Cut(src.Status.LastVerifiedRevision, "sha1:")
	if last == "" || src.Status.AnchoredBy != anchoredBy(src) {
		return cmp.Or(src.Spec.Verify.Since, last)
	}
	return last
}

// onlyRefMoved reports whether the anchor has gone back to since just because the ref changed. That
// lets a new ref be judged; it is no request to deploy since, which may be years old.
func onlyRefMoved(src *v1alpha1.GitSource) bool {
	status, since := src.Status, src.Spec.Verify.Since
	return since != "" && status.LastVerifiedRevision != "" && status.AnchoredBy != anchoredBy(src) && strings.HasSuffix(status.AnchoredBy, "since="+since)
}
