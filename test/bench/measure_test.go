package bench

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/prometheus/procfs"

	"github.com/nodeseal/nodeseal/internal/cli/demo/sandbox"
)

const mebibyte = 1 << 20

// usage is what a process has used so far, without its children.
type usage struct {
	cpu time.Duration
	// residentMiB and peakMiB include the pages of the program's own file.
	residentMiB, peakMiB float64
	// writtenMiB is all that it has written, to sockets and files.
	writtenMiB float64
}

func (r *rig) usage(p *sandbox.Process) usage {
	r.must(p.Ended())
	proc, err := procfs.NewProc(p.PID())
	r.must(err)
	stat, err := proc.Stat()
	r.must(err)
	status, err := proc.NewStatus()
	r.must(err)
	io, err := proc.IO()
	r.must(err)
	return usage{
		cpu:         time.Duration(stat.CPUTime() * float64(time.Second)),
		residentMiB: float64(status.VmRSS) / mebibyte, peakMiB: float64(status.VmHWM) / mebibyte, writtenMiB: float64(io.WChar) / mebibyte,
	}
}

// machineIdle returns for how long the machine has been idle, averaged over its cores.
func (r *rig) machineIdle() time.Duration {
	fs, err := procfs.NewDefaultFS()
	r.must(err)
	stat, err := fs.Stat()
	r.must(err)
	return time.Duration(stat.CPUTotal.Idle / float64(len(stat.CPU)) * float64(time.Second))
}

// renderPeakMiB samples the controller's render processes while do runs, which slows them down.
func renderPeakMiB(controller *sandbox.Process, do func()) float64 {
	done, result := make(chan struct{}), make(chan uint64, 1)
	go func() {
		var peak uint64
		for {
			select {
			case <-done:
				result <- peak
				return
			case <-time.After(2 * time.Millisecond):
				peak = max(peak, renderPeak(controller.PID()))
			}
		}
	}()
	func() {
		defer close(done)
		do()
	}()
	return float64(<-result) / mebibyte
}

// renderPeak ignores errors, since processes end while they are read.
func renderPeak(parent int) (peak uint64) {
	threads, _ := procfs.AllThreads(parent)
	for _, thread := range threads {
		children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/children", parent, thread.PID))
		for child := range strings.FieldsSeq(string(children)) {
			pid, _ := strconv.Atoi(child)
			// Until it has its own name, a child shows its parent's memory.
			if proc, err := procfs.NewProc(pid); err == nil {
				if args, _ := proc.CmdLine(); slices.Equal(args, []string{"nodeseal-render"}) {
					status, _ := proc.NewStatus()
					peak = max(peak, status.VmHWM)
				}
			}
		}
	}
	return peak
}

func percentile[T cmp.Ordered](values []T, p int) T {
	return slices.Sorted(slices.Values(values))[(len(values)-1)*p/100]
}

func writes(requests []sandbox.Request) []sandbox.Request {
	return slices.DeleteFunc(slices.Clone(requests), func(r sandbox.Request) bool { return !r.IsWrite() })
}

// tally counts requests by verb and resource.
func tally(requests []sandbox.Request) string {
	counts := map[string]int{}
	for _, r := range requests {
		kind := r.Verb + " " + strings.TrimSuffix(r.Resource+"/"+r.Subresource, "/")
		if r.DryRun {
			kind += " (dry run)"
		}
		counts[kind]++
	}
	var parts []string
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprint(counts[kind], " ", kind))
	}
	return cmp.Or(strings.Join(parts, ", "), "none")
}

// A table prints figures in columns. A missed target is marked; it fails nothing.
type table struct{ *tabwriter.Writer }

func newTable(headings ...string) table {
	t := table{tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)}
	fmt.Println()
	t.row(headings...)
	return t
}

func (t table) row(cells ...string) { fmt.Fprintln(t, strings.Join(cells, "\t")) }

func (t table) print() { _ = t.Flush() } // standard output

func atMost(got, limit float64) string { return verdict(got <= limit, "at most", limit) }

func atLeast(got, limit float64) string { return verdict(got >= limit, "at least", limit) }

func verdict(met bool, bound string, limit float64) string {
	if met {
		return fmt.Sprintf("%s %g: met", bound, limit)
	}
	return fmt.Sprintf("%s %g: MISSED", bound, limit)
}

// figure writes three significant digits, and whole numbers from 100 on.
func figure(value float64) string {
	if value >= 100 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.3g", value)
}
