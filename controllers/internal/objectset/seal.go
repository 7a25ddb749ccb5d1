package objectset

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/controllers/internal/cluster"
	"github.com/nodeseal/nodeseal/controllers/internal/secrets"
	"github.com/nodeseal/nodeseal/internal/sealed"
)

// Objects may hold passwords, and the built-in role "view" reads ConfigMaps. So a kept set is
// sealed, with one key that lies in a Secret.
const (
	keySecret = "nodeseal-set-key"
	keyType   = "nodeseal.io/set-key"
	keyField  = "key"
	// sealedAnnotation names the key of a set. The sets of earlier versions are not sealed, and lack it.
	sealedAnnotation = "nodeseal.io/sealed-for"
)

// setKey is the key of the kept sets. Its id is empty if there is none.
type setKey struct {
	sealed.Key
	id string
}

func newSetKey(key sealed.Key) setKey { return setKey{key, fmt.Sprintf("%x", key.Public()[:8])} }

func (k *Keeper) readKey(ctx context.Context) (setKey, error) {
	var secret corev1.Secret
	err := k.Client.Get(ctx, client.ObjectKey{Namespace: k.Namespace, Name: keySecret}, &secret)
	if apierrors.IsNotFound(err) {
		return setKey{}, nil
	} else if err != nil {
		return setKey{}, err
	}
	key, err := sealed.ParseKey(secret.Data[keyField])
	if err != nil {
		return setKey{}, fmt.Errorf("the Secret %s: %w; delete it", keySecret, err)
	}
	return newSetKey(key), nil
}

// seal returns a packed set in a box, and the id of its key. It makes the key if there is none.
func (k *Keeper) seal(ctx context.Context, packed []byte) (box []byte, keyID string, err error) {
	key, err := k.readKey(ctx)
	if err != nil {
		return nil, "", err
	}
	if key.id == "" {
		key = newSetKey(sealed.NewKey())
		secret := secrets.New(k.Namespace, keySecret, keyType, map[string][]byte{keyField: key.Bytes()})
		if err := k.Client.Create(ctx, secret); err != nil {
			return nil, "", err
		}
		var writes cluster.Writes
		writes.Wrote(secret)
		writes.Await(ctx, k.Client)
	}
	box, err = sealed.Seal(packed, key.Public())
	return box, key.id, err
}

// open is the reverse of seal.
func (k *Keeper) open(ctx context.Context, set v1alpha1.KeptSet, box []byte, keyID string) ([]byte, error) {
	key, err := k.readKey(ctx)
	if err != nil {
		return nil, err
	}
	if key.id != keyID {
		return nil, &LostError{set.Revision, "cannot be opened, since the Secret " + keySecret + " was lost"}
	}
	packed, err := key.Open(box)
	if err != nil {
		return nil, &LostError{set.Revision, "do not match their digest"}
	}
	return packed, nil
}

// Reseal writes a set again if the last Check found it whole, but not sealed.
func (k *Keeper) Reseal(ctx context.Context, src *v1alpha1.GitSource, set v1alpha1.KeptSet) error {
	stored, known := k.checked.Load(setName(src.Name, set.Digest))
	if !known || !stored.(*finding).unsealed {
		return nil
	}
	objects, err := k.Load(ctx, src.Name, set)
	if err != nil {
		return err
	}
	return k.KeepAs(ctx, src, set.Digest, objects)
}
