//go:build lab

package lab

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodeseal/nodeseal/test/forge"
)

// newcomer is a person with a shell, an empty home folder, and nodeseal on the PATH.
type newcomer struct {
	*Lab
	home string
	env  []string
}

// types runs lines in the shell, and wants words in what they print.
func (n *newcomer) types(script string, words ...string) string {
	n.t.Helper()
	shell := n.InHub("sh", "-ec", script)
	shell.Dir = n.home
	shell.Env = append([]string{"HOME=" + n.home, "GIT_CONFIG_NOSYSTEM=1", "PATH=" + filepath.Dir(n.Binary()) + ":" + os.Getenv("PATH")}, n.env...)
	out, err := shell.CombinedOutput()
	n.t.Logf("$ %s\n%s", script, out)
	n.check(err)
	for _, word := range words {
		if !strings.Contains(string(out), word) {
			n.t.Fatalf("that lacks %q", word)
		}
	}
	return strings.TrimSpace(string(out))
}

// nodeFiles lists, for each node, all that configures it: every path with its type, mode, owner and content.
func nodeFiles(l *Lab) (lines []string) {
	for _, node := range l.Nodes {
		listing := node.Run(`list() { find /etc /usr/local /var/lib/kubelet/config.yaml /var/lib/kubelet/kubeadm-flags.env "$@"; }
			{ list -printf '%p %y %m %u:%g %l\n'; list -type f -exec sha256sum {} +; ls -d /var/lib/nodeseal* 2>/dev/null || true; } | sort
			cat /proc/sys/net/core/somaxconn`)
		for line := range strings.Lines(listing) {
			lines = append(lines, node.Name+" "+line)
		}
	}
	return lines
}

// endpoint returns where a Service of Nodeseal's leads. The lab has no kube-proxy to go through.
func endpoint(l *Lab, service string) (address string) {
	l.Eventually(func() (err error) {
		address, err = l.TryKubectl("get", "endpointslices", "-n", Namespace, "-l", "kubernetes.io/service-name="+service,
			"-o", "jsonpath={.items[0].endpoints[0].addresses[0]}:{.items[0].ports[0].port}")
		if err == nil && strings.Count(strings.Trim(address, ":"), ":") != 1 {
			err = fmt.Errorf("the Service %s leads to %q", service, address)
		}
		return err
	})
	return "http://" + address
}

// TestANewcomerFollowsTheREADME types the README's commands, against a real Gitea.
func TestANewcomerFollowsTheREADME(t *testing.T) {
	l := UseBare(t)
	before, maxPods := nodeFiles(l), l.Workers[0].KubeletConfig().MaxPods
	gitea := forge.StartWith(t, forge.Options{Host: HubIP, Command: l.InHub, Transport: l.Transport()})
	project := gitea.NewProject("fleet")
	n := &newcomer{Lab: l, home: t.TempDir(), env: []string{"URL=" + project.PushURL, "token=" + gitea.Token()}}
	status := fmt.Sprintf("nodeseal/clusters/staging@%.8s", l.Kubectl("get", "namespace", "kube-system", "-o", "jsonpath={.metadata.uid}"))

	n.types(`git config --global user.name Alice && git config --global user.email alice@example.com
mkdir .ssh && ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/fleet-signing
git config --global gpg.format ssh && git config --global user.signingKey ~/.ssh/fleet-signing`)
	n.types(`nodeseal init fleet && cd fleet
git add -A && git commit -q -m "Start the fleet" && git remote add origin "$URL" && git push -q -u origin main`)
	// With polls an hour apart, only the webhook can bring the merge in time.
	n.types(`cd fleet
NODESEAL_GIT_PASSWORD=$token NODESEAL_STATUS_TOKEN=$token NODESEAL_WEBHOOK_SECRET=hush \
  nodeseal install clusters/staging --image `+Image+` --forge gitea --insecure-http --interval 1h`, "signed by alice", "Nodeseal is running")
	project.AddHook(endpoint(l, "nodeseal-webhook")+"/hooks/fleet", "hush")
	n.types(`cd fleet && nodeseal sync --wait HEAD --timeout 5m`, "3 of 3 nodes")

	// The change is the example that init left in comments.
	n.types(`cd fleet && git switch -q -c more-pods
sed -i '2,$s/^\( *\)# /\1/' base/node.yaml
git commit -q -a -m "Allow more pods" && git push -q -u origin more-pods`)
	pull := project.OpenPull("more-pods")
	plan := n.types(`cd fleet && nodeseal plan --base origin/main -o markdown`, "maxPods", "somaxconn", "kubelet", "clusters/staging")
	gitea.Call(http.MethodPost, fmt.Sprintf("%s/issues/%d/comments", project.API, pull), map[string]string{"body": plan}, nil)
	project.Merge(pull, "merge")
	merge := n.types(`cd fleet && git switch -q main && git pull -q && git rev-parse HEAD`)

	l.Eventually(func() error {
		if state, description := project.Status(merge, status); state != "success" {
			return fmt.Errorf("the status of the merge is %q: %s", state, description)
		}
		return nil
	})
	for _, worker := range l.Workers {
		if got := worker.KubeletConfig().MaxPods; got != 150 {
			t.Fatalf("the merge is green, and %s has maxPods %d", worker.Name, got)
		}
	}
	n.types(`cd fleet && nodeseal sync --wait HEAD --timeout 5m && nodeseal status`, "on the nodes  main@"+merge[:7], "2/2")
	n.types(`nodeseal explain n2 && nodeseal explain n2 maxPods`, "value        150", "set by       KubeletConfig/workers at main@"+merge[:7])
	wantMetrics(l)
	n.leavesAndComesBack()

	gitea.Call(http.MethodDelete, project.API, nil, nil)
	n.types(`nodeseal uninstall --restore --timeout 5m`, "first settings back", "its namespace goes")
	if diff := cmp.Diff(before, nodeFiles(l)); diff != "" {
		t.Errorf("the nodes' files, -at first +now:\n%s", diff)
	}
	if got := l.Workers[0].KubeletConfig().MaxPods; got != maxPods {
		t.Errorf("the kubelet runs with maxPods %d, and had %d at first", got, maxPods)
	}
}

// leavesAndComesBack keeps the settings, and installs again with a typo first. No kubelet may restart.
func (n *newcomer) leavesAndComesBack() {
	worker := n.Workers[0]
	kubelet := worker.Invocation("kubelet")
	n.types(`nodeseal uninstall --keep --timeout 5m`, "keep their settings")
	if worker.Exists("/etc/systemd/system/nodeseal-boot.service") || !strings.Contains(worker.ReadFile("/var/lib/kubelet/config.yaml"), "maxPods: 150") {
		n.t.Error("--keep left the boot unit, or took maxPods away")
	}
	n.types(`cd fleet && ! NODESEAL_GIT_PASSWORD=$token nodeseal install clusters/staging --insecure-http --image lab.invalid/typo`, "cannot get the image")
	n.types(`nodeseal install --image `+Image+` && cd fleet && nodeseal sync --wait HEAD --timeout 5m`, "3 of 3 nodes")
	if worker.Invocation("kubelet") != kubelet {
		n.t.Error("the kubelet restarted, though its settings stayed")
	}
}

func wantMetrics(l *Lab) {
	resp, err := (&http.Client{Transport: l.Transport()}).Get(endpoint(l, "nodeseal-metrics") + "/metrics")
	l.check(err)
	defer resp.Body.Close()
	if body, err := io.ReadAll(resp.Body); !strings.Contains(string(body), "nodeseal_source_condition{") {
		l.t.Errorf("the controller's metrics lack nodeseal_source_condition: %s, %v", resp.Status, err)
	}
}
