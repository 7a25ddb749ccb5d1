//go:build linux

package cluster

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/nodeseal/nodeseal/hack/image/archive"
	"github.com/nodeseal/nodeseal/test/internal/rig"
)

const (
	// Namespace is where config/ puts Nodeseal.
	Namespace = "nodeseal-system"
	// Source is the name of the lab's GitSource.
	Source = "lab"
	// Binary is the last build of nodeseal, in the lab's folder.
	Binary = "nodeseal"
	// Image holds Binary, once it is loaded.
	Image = "nodeseal:dev"

	productArchive = "nodeseal-image.tar"
)

var workloads = []string{"deployment/nodeseal-controller", "daemonset/nodeseal-agent"}

const sourceTemplate = `apiVersion: v1
kind: Secret
metadata: {name: signers, namespace: ` + Namespace + `}
stringData: {lab.sshpub: %q}
---
apiVersion: nodeseal.io/v1alpha1
kind: GitSource
metadata: {name: ` + Source + `}
spec:
  url: http://` + HubIP + ":" + gitPort + `/fleet.git
  ref: {branch: main}
  interval: 5s
  verify:
    secretRef: {name: signers}
`

// Build compiles the checkout that holds the working directory into Binary.
func (c *Cluster) Build(ctx context.Context, version string) error {
	return rig.Build(ctx, c.Path(Binary), version)
}

// Deploy installs the checkout's config/ with the image of Binary, and the GitSource.
// Where Nodeseal runs already, its pods are replaced as in an upgrade. It returns when the old ones are gone.
func (c *Cluster) Deploy(ctx context.Context) error {
	gomod, err := rig.Output(exec.CommandContext(ctx, "go", "env", "GOMOD"))
	if err != nil {
		return err
	}
	installed, err := c.Kubectl(ctx, "", append([]string{"get", "--namespace", Namespace, "--ignore-not-found", "--output=name"}, workloads...)...)
	if err != nil {
		return err
	}
	if err := c.LoadProduct(ctx); err != nil {
		return err
	}
	key, err := os.ReadFile(c.Path(SigningKey + ".pub"))
	if err != nil {
		return err
	}
	steps := [][]string{
		{"apply", "--server-side", "--force-conflicts", "--kustomize", filepath.Join(filepath.Dir(strings.TrimSpace(gomod)), "config")},
		{"wait", "--for=condition=Established", "--timeout=" + Patience.String(), "crd", "--all"},
		{"apply", "--server-side", "--force-conflicts", "--filename=-"},
	}
	if installed != "" {
		steps = append(steps, append([]string{"rollout", "restart", "--namespace", Namespace}, workloads...))
	}
	for _, workload := range workloads {
		steps = append(steps, []string{"rollout", "status", "--namespace", Namespace, "--timeout=" + Patience.String(), workload})
	}
	for _, args := range steps {
		if _, err := c.Kubectl(ctx, fmt.Sprintf(sourceTemplate, key), args...); err != nil {
			return err
		}
	}
	if err := Until(ctx, c.noPodIsEnding); err != nil {
		return err
	}
	c.logf("Nodeseal is running")
	return nil
}

// noPodIsEnding makes up for "kubectl rollout status", which does not count pods that are being deleted.
func (c *Cluster) noPodIsEnding(ctx context.Context) error {
	ending, err := c.Kubectl(ctx, "", "get", "pods", "--namespace", Namespace, "--output=jsonpath={.items[?(@.metadata.deletionTimestamp)].metadata.name}")
	if err == nil && ending != "" {
		err = fmt.Errorf("pods have yet to end: %s", ending)
	}
	return err
}

// LoadProduct gives every node the Image.
func (c *Cluster) LoadProduct(ctx context.Context) error {
	c.logf("loading the image %s", Image)
	image, err := archive.Product(c.Path(Binary), archive.CABundle)
	if err != nil {
		return err
	}
	if err := archive.Write(c.Path(productArchive), Image, image); err != nil {
		return err
	}
	return onEach(ctx, c.RunningNodes(ctx), func(ctx context.Context, node string) error {
		return c.LoadImages(ctx, node, c.Path(productArchive))
	})
}
