package sandbox

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// KubernetesVersion is the release taken from conda-forge.
const KubernetesVersion = "1.34.3"

var programs = []string{"etcd", "kube-apiserver", "kubectl"}

// Kubernetes returns a folder that holds etcd, kube-apiserver and kubectl:
// $KUBEBUILDER_ASSETS if set, else conda-forge's through micromamba, else envtest's download.
// Do not put it on PATH: conda's folders hold other programs too.
func Kubernetes(ctx context.Context) (string, error) {
	if dir := os.Getenv("KUBEBUILDER_ASSETS"); dir != "" {
		for _, program := range programs {
			if !exists(filepath.Join(dir, program)) {
				return "", fmt.Errorf("KUBEBUILDER_ASSETS is %s, which has no %s", dir, program)
			}
		}
		return filepath.Abs(dir)
	}
	if _, err := exec.LookPath("micromamba"); err == nil {
		return CondaKubernetes(ctx)
	}
	dir, err := Cached(ctx, "envtest-"+envtestSeries, func(dir string) error {
		return downloadEnvtest(ctx, envtest.DefaultBinaryAssetsIndexURL, dir)
	})
	if err != nil {
		return "", fmt.Errorf("get etcd and kube-apiserver (or set KUBEBUILDER_ASSETS, or install micromamba): %w", err)
	}
	return dir, nil
}

// CondaKubernetes returns conda-forge's Kubernetes, which also has kubelet, kubeadm and the rest of the control plane.
func CondaKubernetes(ctx context.Context) (string, error) {
	const v = "=" + KubernetesVersion
	return Conda(ctx, "kubernetes-"+KubernetesVersion, "kubernetes-server"+v, "kubernetes-node"+v, "kubernetes-client"+v, "etcd")
}

// Conda installs conda-forge packages into the cache under name, once, and returns their bin folder.
func Conda(ctx context.Context, name string, packages ...string) (string, error) {
	dir, err := Cached(ctx, name, func(dir string) error {
		args := []string{"create", "--yes", "--quiet", "--prefix", filepath.Join(dir, "env"), "--override-channels", "--channel", "conda-forge"}
		p, err := StartProcess(exec.CommandContext(ctx, "micromamba", append(args, packages...)...), filepath.Join(dir, "install.log"))
		if err != nil {
			return err
		}
		return p.Wait()
	})
	if err != nil {
		return "", fmt.Errorf("install %s from conda-forge: %w", name, err)
	}
	return filepath.Join(dir, "env", "bin"), nil
}
