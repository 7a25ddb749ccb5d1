// Package secrets gives agents the secret values that their nodes need, and no others.
//
// A revision names each value by a keyed hash, so a new value is a new revision. The value is sealed
// once, with a key of its own, into a Secret that every agent may read. That key lies in a Secret
// that no agent may read, and is sealed in turn for each node that is to have the value.
package secrets

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
)

// ownTypes starts the type of every Secret that the controller makes.
const ownTypes = "nodeseal.io/"

// A Shelf is the Secrets of the controller's namespace at one moment.
type Shelf struct {
	namespace string
	originals map[string]*corev1.Secret
	// lent holds the Secrets that a Lender made.
	lent map[string]*corev1.Secret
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
	s := &Shelf{namespace: namespace, originals: map[string]*corev1.Secret{}, lent: map[string]*corev1.Secret{}, barred: map[string]string{}}
	for i, secret := range secrets.Items {
		switch secret.Type {
		case keyType, sealedType, plainType:
			s.lent[secret.Name] = &secrets.Items[i]
		default:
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

// CopyName is a desired.Copier.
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
	case strings.HasPrefix(string(secret.Type), ownTypes):
		return "", nil, fmt.Errorf("the Secret %s is the controller's own, so no node may have it", want.Name)
	case secret.Type == corev1.SecretTypeServiceAccountToken:
		return "", nil, fmt.Errorf("the Secret %s is a service account's token, so no node may have it", want.Name)
	}
	value, found := secret.Data[want.Key]
	switch {
	case want.Key == "":
		header, err := desired.Authorization(secret.Data)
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
