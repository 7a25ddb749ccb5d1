package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/testkit/gittest"
	"github.com/nodeseal/nodeseal/test/forge"
)

// scrape returns the lines of /metrics.
func (f *fleet) scrape(address string) []string {
	req, err := http.NewRequestWithContext(f.Context(), http.MethodGet, "http://"+address+"/metrics", nil)
	f.must(err)
	resp, err := http.DefaultClient.Do(req)
	f.must(err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	f.must(err)
	return strings.Split(string(text), "\n")
}

func (f *fleet) awaitSample(address, sample string) []string {
	f.Helper()
	var samples []string
	f.eventually("the controller exports "+sample, func() bool {
		samples = f.scrape(address)
		return slices.Contains(samples, sample)
	})
	return samples
}

var (
	selectorPattern = regexp.MustCompile(`(?:by \(([^)]*)\) \((?:rate\()?\s*)?(nodeseal_\w+)(?:\{([^}]*)\})?`)
	matcherPattern  = regexp.MustCompile(`(\w+)(=~|!~|!=|=)"([^"]*)"`)
)

// wantExported checks that each selector in a file finds one of the samples, with the labels that it matches and groups by.
func (f *fleet) wantExported(file string, samples []string) {
	text, err := os.ReadFile(file)
	f.must(err)
	selectors := selectorPattern.FindAllStringSubmatch(strings.ReplaceAll(string(text), `\"`, `"`), -1)
	if len(selectors) < 10 {
		f.Errorf("%s has only the selectors %q", file, selectors)
	}
	for _, selector := range selectors {
		var parts []string
		for label := range strings.FieldsFuncSeq(selector[1], func(c rune) bool { return c == ',' || c == ' ' }) {
			parts = append(parts, label+`="`)
		}
		for _, m := range matcherPattern.FindAllStringSubmatch(selector[3], -1) {
			if parts = append(parts, m[1]+`="`); m[2] == "=" {
				parts = append(parts, m[0])
			}
		}
		// Prometheus adds these two.
		parts = slices.DeleteFunc(parts, func(part string) bool { return part == `cluster="` || part == `namespace="` })
		if !slices.ContainsFunc(samples, func(s string) bool { return strings.HasPrefix(s, selector[2]+"{") && containsAll(s, parts...) }) {
			f.Errorf("%s: the controller exports nothing for %s", file, selector[0])
		}
	}
}

func TestRulesAndDashboardNameWhatTheControllerExports(t *testing.T) {
	metrics, hook := freeAddress(t), freeAddress(t)
	f := newFleet(t, "--metrics-addr", metrics, "--webhook-addr", hook)
	leaving := gittest.NewPGPSigner(t, "ben", "ed25519", "sign", time.Now().AddDate(0, 0, 10).Format(time.DateOnly))
	f.must(f.admin.Update(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "signers"}, Data: gittest.Keys(f.ana, leaving)}))
	f.addHosts("w1")
	f.group("workers", "soak: '0', mode: ApplyOnce")
	f.motd("one")
	f.rollOut()
	f.setForgeSecret(forge.StandInToken)
	f.reportTo(v1alpha1.GitHub, forge.NewGitHub(t), forge.Host(t, f.remote))
	f.eventually("the webhook is taken", func() bool { return f.deliver(hook, hookSecret) == http.StatusAccepted })
	f.hosts["w1"].write("etc/motd", "by hand")
	f.awaitSample(metrics, `nodeseal_drifted_nodes{group="workers"} 1`)

	f.hosts["w1"].write("etc/in-the-way", "")
	f.item("motd", "files: [{path: /etc/in-the-way/file, content: x}]")
	f.push()
	f.awaitSample(metrics, `nodeseal_source_condition{condition="RolledOut",reason="Halted",source="fleet"} 0`)
	f.pushAs(nil)
	f.awaitSample(metrics, `nodeseal_source_refused_commits{reason="Unsigned",source="fleet"} 1`)
	f.idle()
	few := f.awaitSample(metrics, `nodeseal_source_condition{condition="Reported",reason="UpToDate",source="fleet"} 1`)
	f.wantExported("../../config/monitoring/rules.yaml", few)
	f.wantExported("../../config/monitoring/dashboard.json", few)

	const more = 50
	for i := range more {
		_, err := f.cluster.CreateNode(t.Context(), fmt.Sprint("added-", i), nil)
		f.must(err)
	}
	many := f.awaitSample(metrics, fmt.Sprintf(`nodeseal_nodes{group="workers",state="waiting"} %d`, more))
	own := func(samples []string) int {
		return len(slices.DeleteFunc(slices.Clone(samples), func(s string) bool { return !strings.HasPrefix(s, "nodeseal_") }))
	}
	// The libraries may add a few lines, one for each new HTTP method and status.
	if own(many) != own(few) || len(many) >= len(few)+more || strings.Contains(strings.Join(many, ""), "added-") {
		t.Errorf("with %d more nodes, %d series of Nodeseal's own became %d, and %d lines in all %d", more, own(few), own(many), len(few), len(many))
	}
	t.Logf("%d series of Nodeseal's own", own(many))

	f.must(f.admin.Delete(t.Context(), f.source()))
	f.eventually("the source's series have gone", func() bool { return !strings.Contains(strings.Join(f.scrape(metrics), ""), `source="fleet"`) })
}
