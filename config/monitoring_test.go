package config_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/yaml"

	"github.com/nodeseal/nodeseal/internal/cli/demo/sandbox"
)

func decodeFile[T any](t *testing.T, name string) (value T) {
	t.Helper()
	data, err := os.ReadFile(name)
	if err = errors.Join(err, yaml.Unmarshal(data, &value)); err != nil {
		t.Fatal(err)
	}
	return value
}

// built returns one object of a kustomization.
func built[T any](t *testing.T, dir, kind, name string) (value T) {
	t.Helper()
	resources, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(filesys.MakeFsOnDisk(), dir)
	if err != nil {
		t.Fatal(err)
	}
	for _, r := range resources.Resources() {
		if r.GetKind() == kind && r.GetName() == name && r.GetNamespace() == "nodeseal-system" {
			if err := yaml.Unmarshal([]byte(r.MustYaml()), &value); err != nil {
				t.Fatal(err)
			}
			return value
		}
	}
	t.Fatalf("%s has no %s %s", dir, kind, name)
	return value
}

func promtool(t *testing.T, args ...string) {
	t.Helper()
	program, err := sandbox.Promtool(t.Context())
	if errors.Is(err, exec.ErrNotFound) {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
	if out, err := exec.Command(program, args...).CombinedOutput(); err != nil {
		t.Errorf("promtool %v: %v\n%s", args, err, out)
	}
}

func TestAlertRules(t *testing.T) {
	promtool(t, "check", "rules", "monitoring/rules.yaml")
	promtool(t, "test", "rules", "monitoring/testdata/rules_test.yaml")
}

func TestTheDashboardsQueriesParse(t *testing.T) {
	type dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, panel := range decodeFile[dashboard](t, "monitoring/dashboard.json").Panels {
		for j, target := range panel.Targets {
			rules += fmt.Sprintf("  - {record: query_%d_%d, expr: %q}\n", i, j, strings.ReplaceAll(target.Expr, "$__rate_interval", "2m"))
		}
	}
	file := filepath.Join(t.TempDir(), "rules.yaml")
	if err := os.WriteFile(file, []byte(rules), 0o600); err != nil || !strings.Contains(rules, "nodeseal_") {
		t.Fatalf("write %q: %v", rules, err)
	}
	promtool(t, "check", "rules", file)
}

func TestTheOperatorGetsTheSameRules(t *testing.T) {
	wrapped := built[struct{ Spec map[string]any }](t, "monitoring", "PrometheusRule", "nodeseal")
	if diff := cmp.Diff(decodeFile[map[string]any](t, "monitoring/rules.yaml"), wrapped.Spec); diff != "" {
		t.Errorf("run make generate:\n%s", diff)
	}
}

func TestServicesLeadToWhatTheControllerServes(t *testing.T) {
	pod := built[appsv1.Deployment](t, ".", "Deployment", "nodeseal-controller").Spec.Template
	container := pod.Spec.Containers[0]
	for _, what := range []string{"metrics", "webhook"} {
		service := built[corev1.Service](t, ".", "Service", "nodeseal-"+what).Spec
		i := slices.IndexFunc(container.Ports, func(p corev1.ContainerPort) bool { return p.Name == service.Ports[0].TargetPort.StrVal })
		if i < 0 || !slices.Contains(container.Args, fmt.Sprintf("--%s-addr=:%d", what, container.Ports[i].ContainerPort)) || !maps.Equal(service.Selector, pod.Labels) {
			t.Errorf("the Service for the %s, %+v, does not lead to %v", what, service, container.Args)
		}
	}

	type serviceMonitor struct {
		Spec struct {
			Selector  metav1.LabelSelector
			Endpoints []struct{ Port string }
		}
	}
	monitor, service := built[serviceMonitor](t, "monitoring", "ServiceMonitor", "nodeseal").Spec, built[corev1.Service](t, ".", "Service", "nodeseal-metrics")
	if !labels.SelectorFromSet(monitor.Selector.MatchLabels).Matches(labels.Set(service.Labels)) || monitor.Endpoints[0].Port != service.Spec.Ports[0].Name {
		t.Errorf("the ServiceMonitor, %+v, misses the Service", monitor)
	}
}
