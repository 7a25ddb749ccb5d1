package secrets

import (
	"context"
	"encoding/base64"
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
	"github.com/nodeseal/nodeseal/internal/sealed"
)

const (
	keyType    = "nodeseal.io/value-key"
	sealedType = "nodeseal.io/sealed-value"
	// plainType is that of the copies which earlier versions let every agent read. They are sealed, and deleted.
	plainType = "nodeseal.io/value"

	keyField = "key"
	role     = "nodeseal-agent-values"
)

func keyName(copyName string) string { return path.Base(copyName) + "-key" }

// sealedName goes by the key, so that a key which is made anew never meets the box of an old one.
func sealedName(key sealed.Key) string { return fmt.Sprintf("nodeseal-sealed-%x", key.Public()[:16]) }

// key returns the key of a value, if it has one.
func (s *Shelf) key(copyName string) (sealed.Key, bool) {
	secret := s.lent[keyName(copyName)]
	if secret == nil {
		return sealed.Key{}, false
	}
	key, err := sealed.ParseKey(secret.Data[keyField])
	return key, err == nil
}

// IsPlain reports whether the shelf was read with a plain copy of a value, which every agent could read.
func (s *Shelf) IsPlain(copyName string) bool { return s.lent[path.Base(copyName)] != nil }

// Seal returns the entry by which the holder of a public key reads a value that is lent. It is only
// the value's name if either key is lacking. An entry that was made for the same public key is
// returned as long as it works, since each new box would be a write.
func (s *Shelf) Seal(copyName string, public []byte, earlier v1alpha1.SealedValue) v1alpha1.SealedValue {
	key, lent := s.key(copyName)
	if !lent {
		return v1alpha1.SealedValue{Copy: copyName}
	}
	secret := s.namespace + "/" + sealedName(key)
	if earlier.Secret == secret {
		return earlier
	}
	box, err := sealed.Seal(key.Bytes(), public)
	if err != nil {
		return v1alpha1.SealedValue{Copy: copyName}
	}
	return v1alpha1.SealedValue{Copy: copyName, Secret: secret, Key: box}
}

// A Lender keeps the sealed values, their keys and the Role. The zero value with a Client is ready for use.
type Lender struct {
	Client client.Client
	// granted is what the Role was last written for.
	granted string
}

// Lend keeps the values that the revisions use, and no others. It must come before Shelf.Seal,
// and before any node is told of one of those revisions.
func (l *Lender) Lend(ctx context.Context, s *Shelf, revisions map[string][]v1alpha1.SecretState, writes *cluster.Writes) error {
	var users []string
	wanted := map[string]v1alpha1.SecretState{}
	for revision, wants := range revisions {
		for _, want := range wants {
			wanted[want.Copy], users = want, append(users, revision)
		}
	}
	var errs []error
	var readable []string
	needed := map[string]bool{}
	for _, want := range wanted {
		if err := l.store(ctx, s, want, writes); err != nil {
			errs = append(errs, fmt.Errorf("seal Secret %s for the agents: %w", want.Name, err))
			needed[path.Base(want.Copy)] = true // a plain copy may be all that is left of the value
		}
		if key, lent := s.key(want.Copy); lent {
			needed[keyName(want.Copy)], needed[sealedName(key)] = true, true
			readable = append(readable, sealedName(key))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.lent)) {
		if unused := s.lent[name]; !needed[name] {
			writes.Deleted(unused)
			errs = append(errs, client.IgnoreNotFound(l.Client.Delete(ctx, unused.DeepCopy())))
		}
	}
	return errors.Join(append(errs, l.grant(ctx, s.namespace, users, readable))...)
}

// grant lets agents read the sealed values. Each new revision writes the Role anew, which mends one that was emptied by hand.
func (l *Lender) grant(ctx context.Context, namespace string, revisions, names []string) error {
	slices.Sort(revisions)
	slices.Sort(names)
	purpose := strings.Join(slices.Concat(revisions, names), " ")
	if purpose == l.granted {
		return nil
	}
	grant := rbacv1ac.Role(role, namespace)
	if len(names) > 0 { // a rule with no names would cover every Secret
		grant.WithRules(rbacv1ac.PolicyRule().WithAPIGroups("").WithResources("secrets").WithVerbs("get").WithResourceNames(names...))
	}
	if err := l.Client.Apply(ctx, grant, client.ForceOwnership); err != nil {
		return fmt.Errorf("let agents read the sealed values of Secrets: %w", err)
	}
	l.granted = purpose
	return nil
}

// store makes what is missing of a value's key and box. It does nothing for a value that can no
// longer be had: the node's next revision has the new one.
func (l *Lender) store(ctx context.Context, s *Shelf, want v1alpha1.SecretState, writes *cluster.Writes) error {
	key, hasKey := s.key(want.Copy)
	if hasKey && s.lent[sealedName(key)] != nil {
		return nil
	}
	value, found := s.valueOfCopy(want)
	if !found {
		return nil
	}
	if !hasKey {
		key = sealed.NewKey()
		secret := New(s.namespace, keyName(want.Copy), keyType, map[string][]byte{keyField: key.Bytes()})
		if err := l.create(ctx, s, secret, writes); err != nil {
			return err
		}
	}
	box, err := sealed.Seal(value, key.Public())
	if err != nil {
		return err
	}
	head, rest := box[:sealed.Overhead], box[sealed.Overhead:]
	secret := New(s.namespace, sealedName(key), sealedType, map[string][]byte{v1alpha1.SealedDataKey: rest})
	secret.Annotations = map[string]string{v1alpha1.SealedHeadAnnotation: base64.StdEncoding.EncodeToString(head)}
	return l.create(ctx, s, secret, writes)
}

func (s *Shelf) valueOfCopy(want v1alpha1.SecretState) (value []byte, found bool) {
	if plain := s.lent[path.Base(want.Copy)]; plain != nil {
		return plain.Data["value"], true
	}
	name, value, _ := s.value(want) // a Secret that cannot be had gives no name
	return value, name == want.Copy
}

func (l *Lender) create(ctx context.Context, s *Shelf, secret *corev1.Secret, writes *cluster.Writes) error {
	if err := l.Client.Create(ctx, secret); err != nil {
		return err
	}
	writes.Wrote(secret)
	s.lent[secret.Name] = secret
	return nil
}

// New returns an immutable Secret that is marked as Nodeseal's own. Its type must start with "nodeseal.io/".
func New(namespace, name string, kind corev1.SecretType, data map[string][]byte) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"app.kubernetes.io/name": "nodeseal"}},
		Type:       kind, Immutable: new(true), Data: data,
	}
}
