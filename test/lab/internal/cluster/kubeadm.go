//go:build linux

package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeseal/nodeseal/internal/cli/demo/sandbox"
	"github.com/nodeseal/nodeseal/test/internal/rig"
)

// joinToken is no secret: only the lab's own network reaches the API server.
const joinToken = "labjoi.nlabjoinlabjoin0"

// Kubeadm's checks of the kernel read files that the lab does not have.
const registration = `
nodeRegistration:
  imagePullPolicy: Never
  ignorePreflightErrors: [SystemVerification]
`

const initConfig = `apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
bootstrapTokens: [{token: ` + joinToken + `, ttl: 0s}]
localAPIEndpoint: {advertiseAddress: 10.77.0.11}
patches: {directory: /usr/local/lib/lab/patches}
skipPhases: [addon]` + registration + `---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v` + sandbox.KubernetesVersion + `
imageRepository: lab.invalid
encryptionAlgorithm: ECDSA-P256
etcd: {local: {imageTag: ` + etcdTag + `}}
networking: {serviceSubnet: 10.79.0.0/24}
dns: {disabled: true}
proxy: {disabled: true}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: systemd
oomScoreAdj: 0
# The machine's swap and full disk are not the nodes' concern.
failSwapOn: false
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: 0%, nodefs.inodesFree: 0%, imagefs.available: 0%}
`

const joinConfig = `apiVersion: kubeadm.k8s.io/v1beta4
kind: JoinConfiguration
discovery:
  bootstrapToken: {apiServerEndpoint: "10.77.0.11:6443", token: ` + joinToken + `, unsafeSkipCAVerification: true}` + registration

func (c *Cluster) createCluster(ctx context.Context) error {
	c.logf("booting %s", strings.Join(Nodes, ", "))
	if err := onEach(ctx, Nodes, c.provision); err != nil {
		return err
	}
	c.logf("kubeadm init on %s", Nodes[0])
	if err := c.kubeadm(ctx, Nodes[0], "init", initConfig); err != nil {
		return err
	}
	kubeconfig, err := c.Run(ctx, Nodes[0], nil, "cat", "/etc/kubernetes/admin.conf")
	if err != nil {
		return err
	}
	if err := os.WriteFile(c.Path("kubeconfig"), []byte(kubeconfig), 0o600); err != nil {
		return err
	}
	c.logf("kubeadm join on %s", strings.Join(Nodes[1:], ", "))
	err = onEach(ctx, Nodes[1:], func(ctx context.Context, node string) error { return c.kubeadm(ctx, node, "join", joinConfig) })
	if err != nil {
		return err
	}
	if err := onEach(ctx, Nodes, c.WaitReady); err != nil {
		return err
	}
	c.logf("all nodes are Ready")
	return rig.WriteFile(c.Path("ready"), nil)
}

// Join boots a new worker, has it register with the taints, and waits until it is Ready.
func (c *Cluster) Join(ctx context.Context, node string, taints ...corev1.Taint) error {
	list, err := json.Marshal(taints)
	if err != nil {
		return err
	}
	if err := c.provision(ctx, node); err != nil {
		return err
	}
	if err := c.kubeadm(ctx, node, "join", joinConfig+"  taints: "+string(list)+"\n"); err != nil {
		return err
	}
	return c.WaitReady(ctx, node)
}

// Remove destroys a node with its disk, and deletes its Node.
func (c *Cluster) Remove(ctx context.Context, node string) error {
	if err := c.CutPower(ctx, node); err != nil {
		return err
	}
	if _, err := c.Kubectl(ctx, "", "delete", "node", node, "--ignore-not-found"); err != nil {
		return err
	}
	// Kubernetes would keep its pods for another minute.
	if _, err := c.Kubectl(ctx, "", "delete", "pods", "--all-namespaces", "--field-selector=spec.nodeName="+node, "--force"); err != nil {
		return err
	}
	return os.RemoveAll(c.Path("nodes", node))
}

// provision boots a node and gives it the images that it will run.
func (c *Cluster) provision(ctx context.Context, node string) error {
	if err := c.Boot(ctx, node); err != nil {
		return err
	}
	images := []string{c.Path("images", "pause.tar"), c.Path("images", "busybox.tar")}
	if node == Nodes[0] {
		for _, program := range controlPlanePrograms {
			images = append(images, c.Path("images", program+".tar"))
		}
	}
	if complete(c.dir, productArchive) {
		images = append(images, c.Path(productArchive))
	}
	return c.LoadImages(ctx, node, images...)
}

func (c *Cluster) kubeadm(ctx context.Context, node, verb, config string) error {
	_, err := c.Run(ctx, node, strings.NewReader(config), "sh", "-c", "cat >/root/kubeadm.yaml && kubeadm "+verb+" --config /root/kubeadm.yaml")
	if err != nil {
		return fmt.Errorf("%w\n%s", err, c.Journal(context.WithoutCancel(ctx), node, "--lines=40"))
	}
	return nil
}

// Journal returns what journalctl prints on a node, or why it could not.
func (c *Cluster) Journal(ctx context.Context, node string, args ...string) string {
	text, err := c.Run(ctx, node, nil, append([]string{"journalctl", "--no-pager", "--output=short-precise"}, args...)...)
	if err != nil {
		return err.Error()
	}
	return text
}

func onEach(ctx context.Context, nodes []string, do func(ctx context.Context, node string) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, node := range nodes {
		group.Go(func() error { return do(ctx, node) })
	}
	return group.Wait()
}
