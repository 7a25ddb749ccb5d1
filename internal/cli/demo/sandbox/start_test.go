package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func TestAnAPIServerThatGivesUpAtItsStartIsStartedAgain(t *testing.T) {
	bin, err := Kubernetes(t.Context())
	check(t, err)
	dir := t.TempDir()
	for _, program := range []string{"etcd", "kubectl"} {
		check(t, os.Symlink(filepath.Join(bin, program), filepath.Join(dir, program)))
	}
	script := fmt.Sprintf("#!/bin/sh\n[ -e \"$0.failed\" ] || { : >\"$0.failed\"; exit 255; }\nexec '%s/kube-apiserver' \"$@\"\n", bin)
	check(t, os.WriteFile(filepath.Join(dir, "kube-apiserver"), []byte(script), 0o755))
	t.Setenv("KUBEBUILDER_ASSETS", dir)
	cluster, err := Start(t.Context(), Options{})
	check(t, err)
	defer cluster.Stop()
	if !exists(filepath.Join(dir, "kube-apiserver.failed")) {
		t.Error("the first start did not fail")
	}
}
