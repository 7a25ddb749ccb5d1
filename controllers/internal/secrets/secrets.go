// Package secrets gives agents the secret values that their nodes need, and no others.
//
// Each value is copied into an immutable Secret of its own. A revision names that copy, so a new
// value is a new revision, and a Role lets agents read the copies by name.
package secrets

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	rbacv1ac "k8s.io/client-go/applyconfigurations/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/controllers/internal/cluster"
	"github.com/nodeseal/nodeseal/internal/desired"
)

const (
	copyType = "nodeseal.io/value"
	role     = "nodeseal-agent-values"
)

// A Shelf is the Secrets of the controller's namespace at one moment.
type Shelf struct {
	namespace string
	originals map[string]*corev1.Secret
	copies    map[string]*corev1.Secret
	// barred holds the GitSource that names each Secret. No node may have those.
	barred map[string]string
}

// Read returns the shelf as the cache has it.
func Read(ctx context.Context, c client.Reader, namespace string) (*Shelf, error) {
	var secrets corev1.SecretList
	var sources v1alpha1.GitSourceList
	err := errors.Join(
		c.List(ctx, &secrets, client.InNamespace(namespace), client.UnsafeDisableDeepCopy),
		c.List(ctx, &sources, client.UnsafeDisableDeepCopy),
	)
	s := &Shelf{namespace: namespace, originals: map[string]*corev1.Secret{}, copies: map[string]*corev1.Secret{}, barred: map[string]string{}}
	for i, secret := range secrets.Items {
		if secret.Type == copyType {
			s.copies[secret.Name] = &secrets.Items[i]
		} else {
			s.originals[secret.Name] = &secrets.Items[i]
		}
	}
	for _, source := range sources.Items {
		for _, name := range source.Spec.SecretNames() {
			s.barred[name] = max(s.barred[name], source.Name)
		}
	}
	return s, err
}

// Version changes whenever an answer of CopyName may.
func (s *Shelf) Version() string {
	var version strings.Builder
	for _, name := range slices.Sorted(maps.Keys(s.originals)) {
		fmt.Fprintln(&version, name, s.originals[name].ResourceVersion, s.barred[name])
	}
	return version.String()
}

// CopyName is a nodestate.Copier.
func (s *Shelf) CopyName(want v1alpha1.SecretState) (string, error) {
	name, _, err := s.value(want)
	return name, err
}

func (s *Shelf) value(want v1alpha1.SecretState) (copyName string, value []byte, err error) {
	secret := s.originals[want.Name]
	switch {
	case s.barred[want.Name] != "":
		return "", nil, fmt.Errorf("the Secret %s belongs to GitSource %s, so no node may have it", want.Name, s.barred[want.Name])
	case secret == nil:
		return "", nil, fmt.Errorf("the namespace %s has no Secret %s; create it", s.namespace, want.Name)
	case secret.Type == corev1.SecretTypeServiceAccountToken:
		return "", nil, fmt.Errorf("the Secret %s is a service account's token, so no node may have it", want.Name)
	}
	value, found := secret.Data[want.Key]
	switch {
	case want.Key == "":
		header, err := nodestate.Authorization(secret.Data)
		if err != nil {
			return "", nil, fmt.Errorf("the Secret %s %w", want.Name, err)
		}
		value = []byte(header)
	case !found:
		return "", nil, fmt.Errorf("the Secret %s has no key %s", want.Name, want.Key)
	case want.SHA256 != "" && fmt.Sprintf("%x", sha256.Sum256(value)) != want.SHA256:
		return "", nil, fmt.Errorf("key %s of the Secret %s does not have the SHA-256 that Git gives", want.Key, want.Name)
	}
	// A plain hash would let whoever reads a revision guess the value. The UID takes the right to read the Secret.
	mac := hmac.New(sha256.New, []byte(secret.UID))
	mac.Write(value)
	return fmt.Sprintf("%s/nodeseal-value-%x", s.namespace, mac.Sum(nil)[:16]), value, nil
}

// HasCopies reports whether any copy exists.
func (s *Shelf) HasCopies() bool { return len(s.copies) > 0 }

// A Lender keeps the copies and the Role. The zero value with a Client is ready for use.
type Lender struct {
	Client client.Client
	// granted is what the Role was last written for.
	granted string
}

// Lend makes the values that the revisions use readable, and no others. It must come before any
// node is told of one of them.
func (l *Lender) Lend(ctx context.Context, s *Shelf, revisions map[string]v1alpha1.NodeState, writes *cluster.Writes) error {
	var errs []error
	var users []string
	needed := map[string]bool{}
	for revision, state := range revisions {
		for _, want := range nodestate.Secrets(state) {
			name := path.Base(want.Copy)
			if !needed[name] && s.copies[name] == nil {
				errs = append(errs, l.copy(ctx, s, want, writes))
			}
			needed[name], users = true, append(users, revision)
		}
	}
	for name, unused := range s.copies {
		if !needed[name] {
			writes.Deleted(unused)
			errs = append(errs, client.IgnoreNotFound(l.Client.Delete(ctx, unused.DeepCopy())))
		}
	}
	// Each new revision writes the Role anew, which mends one that was emptied by hand.
	slices.Sort(users)
	if key := strings.Join(users, " "); key != l.granted {
		grant := rbacv1ac.Role(role, s.namespace)
		if len(needed) > 0 { // a rule with no names would cover every Secret
			grant.WithRules(rbacv1ac.PolicyRule().WithAPIGroups("").WithResources("secrets").WithVerbs("get").
				WithResourceNames(slices.Sorted(maps.Keys(needed))...))
		}
		if err := l.Client.Apply(ctx, grant, client.ForceOwnership); err != nil {
			return fmt.Errorf("let agents read the values of Secrets: %w", err)
		}
		l.granted = key
	}
	return errors.Join(errs...)
}

// copy does nothing for a value that has changed since: the node's next revision has the new one.
func (l *Lender) copy(ctx context.Context, s *Shelf, want v1alpha1.SecretState, writes *cluster.Writes) error {
	name, value, _ := s.value(want)
	if name != want.Copy {
		return nil
	}
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: path.Base(name)},
		Type:       copyType, Immutable: new(true), Data: map[string][]byte{v1alpha1.SecretCopyKey: value},
	}
	if err := l.Client.Create(ctx, secret); err != nil {
		return fmt.Errorf("copy Secret %s for the agents: %w", want.Name, err)
	}
	writes.Wrote(secret)
	return nil
}
