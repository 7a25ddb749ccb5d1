package render_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nodeseal/nodeseal/render"
)

// fleet returns n items of about 0.5 KB, one a file, in a base under the overlay "prod".
func fleet(n int, overlay ...string) files {
	repo, base := files{}, new(strings.Builder)
	base.WriteString("resources:\n")
	for i := range n {
		fmt.Fprintf(base, "- item-%d.yaml\n", i)
		repo[fmt.Sprintf("base/item-%d.yaml", i)] = object("NodeConfigItem", fmt.Sprint("item-", i),
			fmt.Sprintf("selector: pool=pool-%d", i%10), "files:", fmt.Sprintf("- path: /etc/app/%d.conf", i), "  mode: 0644", "  content: |",
			strings.Repeat("    setting = value\n  ", 12), "sysctl:", "  param:", "    vm.max_map_count: 262144")
	}
	return repo.with("base/kustomization.yaml", base.String()).with("prod/kustomization.yaml", "resources: [../base]\n"+strings.Join(overlay, "\n"))
}

func accepted(t *testing.T, repo files, dir string, o render.Options) *render.Result {
	t.Helper()
	result, err := render.Build(t.Context(), repo.fs(), dir, o)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestFileSizeLimit(t *testing.T) {
	padded := func(size int) files { return only(item() + "#" + strings.Repeat("x", size-len(item())-1)) }
	accepted(t, padded(4<<20), ".", render.Options{})
	refused(t, padded(4<<20+1).fs(), ".", render.Options{}, "a.yaml has 4194305 bytes, over the limit of 4 MiB", "--max-file-size")
	accepted(t, padded(4<<20+1), ".", render.Options{MaxFileSize: 5 << 20})

	from := only(item("files: [{path: /a, from: {file: f}}]"))
	accepted(t, from.with("f", strings.Repeat("x", 200)), ".", render.Options{MaxFileSize: 200})
	refused(t, from.with("f", strings.Repeat("x", 201)).fs(), ".", render.Options{MaxFileSize: 200}, "from.file: f has 201 bytes", "--max-file-size")
}

func TestAnObjectTooLargeForANodeIsAWarning(t *testing.T) {
	repo := only(item("selector: pool=gpu", "files: [{path: /a, from: {file: f}}]"))
	if got := accepted(t, repo.with("f", strings.Repeat("x", 1000<<10)), ".", render.Options{}).Warnings; len(got) > 0 {
		t.Errorf("got %q", got)
	}
	if got := accepted(t, repo.with("f", strings.Repeat("x", 1<<20)), ".", render.Options{}).Warnings; len(got) != 1 || !strings.Contains(got[0], "must fit in 1 MiB") {
		t.Errorf("got %q", got)
	}
}

func TestObjectLimit(t *testing.T) {
	patient := render.Options{Timeout: 10 * time.Minute}
	if got := len(accepted(t, fleet(5000, "namePrefix: prod-"), "prod", patient).Objects); got != 5000 {
		t.Errorf("got %d objects", got)
	}
	refused(t, fleet(5001).fs(), "prod", patient, "base/item-5000.yaml:1: the overlay is over the limit of 5000 objects; --max-objects raises it")
	accepted(t, fleet(3), "prod", render.Options{MaxObjects: 3})
	refused(t, fleet(4).fs(), "prod", render.Options{MaxObjects: 3}, "limit of 3 objects")
}

// endless returns a small repository that names its last folder 2^60 times.
func endless() files {
	repo := files{"60/kustomization.yaml": "resources: []"}
	for i := range 60 {
		repo[fmt.Sprintf("%d/kustomization.yaml", i)] = fmt.Sprintf("resources: [../%d, ../%[1]d]", i+1)
	}
	return repo
}

func TestTimeLimit(t *testing.T) {
	_, err := render.Build(t.Context(), endless().fs(), "0", render.Options{Timeout: 300 * time.Millisecond})
	if err == nil || errors.Is(err, render.ErrInvalid) || !strings.Contains(err.Error(), "limit of 300ms; --render-timeout raises it") {
		t.Errorf("got %v, want the time limit, which a busy machine may cause", err)
	}
	accepted(t, endless(), "60", render.Options{Timeout: time.Hour})
}

func TestCancellingEndsTheRender(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(100*time.Millisecond, cancel)
	if _, err := render.Build(ctx, endless().fs(), "0", render.Options{Timeout: time.Hour}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want context.Canceled", err)
	}
}

func TestMemoryLimit(t *testing.T) {
	// Each operation copies the options into themselves, so they double.
	doubling := func(times int) files {
		const options = "/spec/main/runtimes/r/options"
		var operations []string
		for i := range times {
			operations = append(operations, fmt.Sprintf("- {op: copy, from: %s, path: %[1]s/k%d}", options, i))
		}
		return jsonPatched(object("ContainerdConfig", "a", "main: {runtimes: {r: {options: {k: "+strings.Repeat("x", 50_000)+"}}}}"), operations...)
	}
	small := render.Options{MaxMemory: 64 << 20, Timeout: 10 * time.Minute}
	accepted(t, doubling(2), ".", small)
	refused(t, doubling(40).fs(), ".", small, "more memory than the limit of 64 MiB; --render-memory raises it")
}
