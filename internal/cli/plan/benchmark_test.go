//go:build unix

package plan_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/nodeseal/nodeseal/internal/cli/plan"
)

const clusters, nodesEach, pools = 20, 250, 10

// largeFleet has a base of objects of about 0.5 KB, and overlays that each patch one.
func largeFleet(b *testing.B, objects int, maxPods string) string {
	repo := repository{"base/kubelet.yaml": object("KubeletConfig", "kubelet", "kubeletConfig: {maxPods: "+maxPods+"}")}
	resources := "resources:\n- kubelet.yaml\n"
	for i := range objects - 1 {
		repo[fmt.Sprintf("base/%d.yaml", i)] = item(fmt.Sprint("item-", i),
			fmt.Sprintf("selector: pool=p%d, files: [{path: /etc/fleet/%d.conf, mode: '0644', content: %s}]", i%pools, i, strings.Repeat("x", 300)))
		resources += fmt.Sprintf("- %d.yaml\n", i)
	}
	repo["base/kustomization.yaml"] = resources
	for i := range clusters {
		repo[fmt.Sprintf("clusters/%d/kustomization.yaml", i)] = "resources: [../../base]\npatches: [{path: patch.yaml}]\n"
		repo[fmt.Sprintf("clusters/%d/patch.yaml", i)] = item("item-0", fmt.Sprintf("sysctl: {param: {vm.swappiness: '%d'}}", i))
	}
	root := b.TempDir()
	if err := os.CopyFS(root, repo.fs()); err != nil {
		b.Fatal(err)
	}
	return root
}

// nodeList is what kubectl prints for one cluster: about 12 KB a node, most of it images.
func nodeList() []byte {
	var list corev1.NodeList
	for i := range nodesEach {
		name := fmt.Sprint("node-", i)
		n := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
			"pool": fmt.Sprint("p", i%pools), corev1.LabelHostname: name, corev1.LabelOSStable: "linux", corev1.LabelTopologyZone: fmt.Sprint("z", i%3),
		}}}
		for j := range 30 {
			image := fmt.Sprint("registry.example.com/team/image-", j)
			n.Status.Images = append(n.Status.Images, corev1.ContainerImage{Names: []string{image + "@sha256:" + strings.Repeat("0", 64), image + ":v1"}, SizeBytes: 1 << 28})
		}
		list.Items = append(list.Items, n)
	}
	data, _ := json.MarshalIndent(list, "", "    ")
	return data
}

// cpuOf counts the render processes too. Unlike the clock, it gives no credit for using more cores.
func cpuOf(work func()) time.Duration {
	used := func() (sum time.Duration) {
		for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
			var usage syscall.Rusage
			_ = syscall.Getrusage(who, &usage)
			sum += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
		}
		return sum
	}
	before := used()
	work()
	return used() - before
}

// BenchmarkPlan sets a plan for 20 clusters and 5,000 nodes, all of which change, beside
// kustomize's bare builds of the same overlays, before and after.
func BenchmarkPlan(b *testing.B) {
	for _, objects := range []int{50, 200} {
		b.Run(fmt.Sprint(objects, "-objects"), func(b *testing.B) {
			before, after, nodes := largeFleet(b, objects, "110"), largeFleet(b, objects, "200"), nodeList()
			var ours, theirs time.Duration
			for b.Loop() {
				ours += cpuOf(func() { planFleet(b, before, after, nodes) })
				theirs += cpuOf(func() {
					for i := range 2 * clusters {
						overlay := filepath.Join([]string{before, after}[i%2], "clusters", fmt.Sprint(i/2))
						if _, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(filesys.MakeFsOnDisk(), overlay); err != nil {
							b.Fatal(err)
						}
					}
				})
			}
			b.ReportMetric(ours.Seconds()/float64(b.N), "plan-cpu-s")
			b.ReportMetric(theirs.Seconds()/float64(b.N), "kustomize-cpu-s")
			b.ReportMetric(ours.Seconds()/theirs.Seconds(), "ratio")
		})
	}
}

func planFleet(b *testing.B, before, after string, nodeList []byte) {
	p, err := plan.Make(b.Context(), plan.Request{
		Head: os.DirFS(after), Bases: []plan.Commit{{Name: "base", Files: os.DirFS(before)}},
		Nodes: func(overlays []string) (map[string]plan.Nodes, error) {
			all := map[string]plan.Nodes{}
			for _, overlay := range overlays {
				nodes, err := plan.ReadNodes(nodeList)
				if err != nil {
					return nil, err
				}
				all[overlay] = plan.Nodes{From: "a file", List: nodes}
			}
			return all, nil
		},
	})
	if err != nil || !strings.Contains(p.Markdown(), "5000 nodes change in 20 clusters") {
		b.Fatal(p, err)
	}
}
