package transaction_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"runtime"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

// programs returns a host with n different files of a size, and a state that replaces each with a download as large.
func programs(t testing.TB, n, size int) (*hosttest.Host, state) {
	filler := strings.Repeat("\x00", size)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, path.Base(r.URL.Path))
		_, _ = io.WriteString(w, filler)
	}))
	t.Cleanup(server.Close)
	h, wanted := hosttest.New(t), state{Format: 1}
	for i := range n {
		name := fmt.Sprint("p", i)
		h.Write("/opt/bin/"+name, filler+name)
		wanted.Files = append(wanted.Files, v1alpha1.FileState{
			Path: "/opt/bin/" + name, Kind: v1alpha1.FileContent, URL: server.URL + "/" + name,
			SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(name+filler))),
		})
	}
	return h, wanted
}

func heap() runtime.MemStats {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats
}

func TestMemoryDoesNotGrowWithOriginalsOrDownloads(t *testing.T) {
	const total, allowed = 8 << 20, 4 << 20
	for _, n := range []int{4, 100} {
		t.Run(fmt.Sprint(n, " files"), func(t *testing.T) {
			h, wanted := programs(t, n, total/n)
			start := heap().HeapAlloc
			measure := func(when string) {
				if now := heap().HeapAlloc; now > start+allowed {
					t.Errorf("%s holds %d KiB, for originals of %d KiB", when, (now-start)>>10, total>>10)
				}
			}
			// A draft is whole when it asks for a unit, and a command runs in mid-transaction.
			planner := h.Open()
			run, asked := planner.Runner, false
			planner.Runner = func(ctx context.Context, fs *hostfs.FS, program string, args ...string) (string, error) {
				measure("planning")
				asked = true
				return run(ctx, fs, program, args...)
			}
			wanted.Files[0].OnChange = &v1alpha1.OnChange{Restart: []v1alpha1.UnitName{"app.service"}}
			if _, err := planner.Plan(h.Context(), wanted); !asked {
				t.Fatalf("the draft was not measured: %v", err)
			}
			wanted.Files[0].OnChange = &v1alpha1.OnChange{Command: "load"}
			h.Install("sh", func(...string) (string, error) {
				measure("the transaction")
				return "", nil
			})
			h.Try(wanted, v1alpha1.Restart)
			plan, err := h.Plan(wanted)
			h.Must(err)
			measure("the drift check")
			if size := len(h.Read(journalFile)); !plan.Empty() || size > 2000*n+2000 {
				t.Errorf("the plan is %q, and the journal has %d bytes", plan.Summary(), size)
			}
			h.Try(state{}, v1alpha1.Restart)
			if !strings.HasSuffix(h.Read("/opt/bin/p3"), "\x00p3") {
				t.Error("an original is not back")
			}
		})
	}
}

func TestLargeFilesAreStreamed(t *testing.T) {
	const size = 3 << 20
	h, wanted := programs(t, 4, size)
	h.Apply(state{Files: files{file("/warm", "")}})
	for _, s := range []state{wanted, {}} {
		before := heap().TotalAlloc
		h.Try(s, v1alpha1.Restart)
		if used := heap().TotalAlloc - before; used > 4*size { // reading each once would take twice that
			t.Errorf("a transaction with %d files allocates %d KiB", len(s.Files), used>>10)
		}
	}
}

func TestAPlanThatHoldsNoBodiesStillShowsDiffsAndHidesSecrets(t *testing.T) {
	h, long := hosttest.New(t), strings.Repeat(strings.Repeat(".", 999)+"\n", 270)
	h.Write("/etc/long", long+"old end\n")
	wanted := secretFile("")
	wanted.Files = append(wanted.Files, file("/etc/long", long+"new end\n"))
	_, err := h.Open().Apply(t.Context(), transaction.Request{ID: "1", State: wanted, Secrets: secrets})
	h.Must(err)
	h.Write("/etc/token", long+h.Read("/etc/token"))
	plan, err := h.Plan(state{})
	h.Must(err)
	report := fmt.Sprint(transaction.Describe(plan, true))
	if strings.Contains(report, "Zq81") || !strings.Contains(report, "-new end\n+old end") {
		t.Errorf("the report is %.1000s", report)
	}
}

const peakOf, peakRoot = "NODESEAL_TEST_PEAK_OF", "NODESEAL_TEST_PEAK_ROOT"

// The child plans or applies the state on its standard input, and prints its peak of resident memory.
func init() {
	if os.Getenv(peakOf) == "" {
		return
	}
	var wanted state
	h, err := transaction.OpenFolder(os.Getenv(peakRoot))
	if err = errors.Join(err, json.NewDecoder(os.Stdin).Decode(&wanted)); err == nil && os.Getenv(peakOf) == "plan" {
		_, err = h.Plan(context.Background(), wanted)
	} else if err == nil {
		_, err = h.Apply(context.Background(), transaction.Request{ID: "peak", State: wanted})
	}
	status, _ := os.ReadFile("/proc/self/status")
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	if fmt.Println(peak, err); err != nil {
		os.Exit(1)
	}
	os.Exit(0)
}

// BenchmarkMemory compares processes that replace 70 MiB with ones that replace as many files of 100 bytes.
func BenchmarkMemory(b *testing.B) {
	peaks := func(n, size int) (applying, planning float64) {
		h, wanted := programs(b, n, size)
		run := func(what string) (kib float64) {
			input, _ := json.Marshal(wanted)
			child := exec.Command(os.Args[0])
			child.Env, child.Stdin = append(os.Environ(), peakOf+"="+what, peakRoot+"="+h.Root), bytes.NewReader(input)
			out, err := child.Output()
			_, scanErr := fmt.Sscan(string(out), &kib)
			h.Must(errors.Join(err, scanErr))
			return kib / 1024
		}
		defer os.RemoveAll(h.Root)
		applying = run("apply")
		if len(h.Read("/opt/bin/p0")) != size+2 || !strings.HasPrefix(h.Read("/opt/bin/p0"), "p0") {
			b.Fatal("the files were not replaced")
		}
		return applying, run("plan")
	}
	for _, n := range []int{20, 1000} {
		b.Run(fmt.Sprint(n, "-files"), func(b *testing.B) {
			for b.Loop() {
				tinyApply, tinyPlan := peaks(n, 100)
				apply, plan := peaks(n, 70<<20/n)
				b.ReportMetric(apply, "apply-MiB")
				b.ReportMetric(apply/tinyApply, "apply-ratio")
				b.ReportMetric(plan, "drift-MiB")
				b.ReportMetric(plan/tinyPlan, "drift-ratio")
			}
		})
	}
}
