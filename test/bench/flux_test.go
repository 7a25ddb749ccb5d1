package bench

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// fluxDir holds the programs source-controller and kustomize-controller, and their CRDs as YAML files.
var fluxDir = os.Getenv("FLUX_DIR")

const fluxObjects = `
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: fleet}
spec:
  url: %s
  ref: {branch: main}
  interval: 1h
  verify: {mode: HEAD, secretRef: {name: signers}}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: fleet}
spec:
  sourceRef: {kind: GitRepository, name: fleet}
  path: clusters/prod
  interval: 1h
  prune: true
`

func fluxCRDs(b *testing.B) []*apiextensionsv1.CustomResourceDefinition {
	if fluxDir == "" {
		return nil
	}
	files := envtest.CRDInstallOptions{Paths: []string{fluxDir}, ErrorIfPathMissing: true}
	if err := envtest.ReadCRDFiles(&files); err != nil {
		b.Fatalf("read the CRDs in FLUX_DIR: %v", err)
	}
	return files.CRDs
}

// syncWithFlux returns nil without FLUX_DIR. Flux runs under our controller's account, so that its
// writes pass the same admission policy.
func (r *rig) syncWithFlux() *syncFigures {
	if fluxDir == "" {
		return nil
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	r.must(err)
	storage := listener.Addr().String()
	r.must(listener.Close())
	sources := r.start(r.controllerToken(), filepath.Join(fluxDir, "source-controller"),
		"--storage-path="+r.TempDir(), "--storage-addr="+storage, "--storage-adv-addr="+storage)
	defer sources.Kill()
	kustomize := r.start(r.controllerToken(), filepath.Join(fluxDir, "kustomize-controller"))
	defer kustomize.Kill()

	r.kubectl(fmt.Sprintf(fluxObjects, r.remote.URL), "create", "--namespace", namespace, "-f", "-")
	s := syncer{
		source: fleetObject("source.toolkit.fluxcd.io/v1", "GitRepository", namespace),
		result: fleetObject("kustomize.toolkit.fluxcd.io/v1", "Kustomization", namespace),
	}
	r.timeUntil(s.result, "lastAppliedRevision", func() string { return "main@sha1:" + r.repo.Head() })
	figures := r.measureCommits(s, 3)

	// The annotation makes a Kustomization do what its timer does.
	mark := r.mark()
	r.timeUntil(s.result, "lastHandledReconcileAt", func() string { return r.ask(s.result) })
	r.settle(syncQuiet)
	figures.idle, figures.peakMiB = r.requestsSince(mark), r.usage(sources).peakMiB+r.usage(kustomize).peakMiB
	return figures
}
