package objectset

import (
	"bytes"
	"compress/gzip"
	"errors"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// Clusters hold sets and digests that earlier versions wrote. If these no longer match, an upgrade
// freezes every node until the next poll, and leaves rollback nowhere to go. Never edit them.
const (
	storedSet = `[
{"apiVersion":"nodeseal.io/v1alpha1","kind":"ApplyGroup","metadata":{"name":"workers"},"spec":{"maxUnavailable":"10%","soak":"1m"}},
{"apiVersion":"nodeseal.io/v1alpha1","kind":"ContainerdConfig","metadata":{"name":"a"},"spec":{"main":{"metricsAddress":"127.0.0.1:1338"}}},
{"apiVersion":"nodeseal.io/v1alpha1","kind":"KubeletConfig","metadata":{"name":"a"},"spec":{"kubeletConfig":{"maxPods":200}}},
{"apiVersion":"nodeseal.io/v1alpha1","kind":"NodeConfigItem","metadata":{"name":"a"},"spec":{"files":[{"content":"<é>","path":"/etc/motd"}]}}]`
	storedDigest = "sha256:12c9daa77ab144a42bfe149acf32c7956d106299a1d55d357f1c03f367ab80d8"
	storedChunk  = "set-fleet-12c9daa77ab144a4-0"
)

func TestAStoredSetKeepsItsDigest(t *testing.T) {
	var packed bytes.Buffer
	w, scheme := gzip.NewWriter(&packed), runtime.NewScheme()
	_, err := w.Write([]byte(storedSet))
	if err := errors.Join(err, w.Close(), v1alpha1.AddToScheme(scheme)); err != nil {
		t.Fatal(err)
	}
	objects, err := unpack(packed.Bytes(), scheme)
	if err != nil {
		t.Fatal(err)
	}
	if got := Digest(objects, SpecDigest); got != storedDigest {
		t.Errorf("the digest is now %s", got)
	}
	if got := chunkName("fleet", storedDigest, 0); got != storedChunk {
		t.Errorf("the set is now looked for in %s", got)
	}
}
