// Package inspect reads a cluster for a person: which commit is where, what blocks it, and where
// a node's values come from.
package inspect

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/nodeseal/nodeseal/internal/text/printable"
)

// page is the only way by which this package's text reaches a terminal, so that every cell is made printable.
type page struct{ table *tabwriter.Writer }

func newPage(w io.Writer) page { return page{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)} }

// row adds a line. Its cells line up with those of its neighbours; a line of one cell ends a table.
func (p page) row(cells ...string) {
	for i := range cells {
		cells[i] = printable.Line(cells[i])
	}
	fmt.Fprintln(p.table, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
}

func (p page) line(format string, args ...any) { p.row(fmt.Sprintf(format, args...)) }

// bar draws nodes that are done as #, failed as x, under way as > and waiting as a dot.
// A part that is not empty takes at least one cell, so that one failure in a thousand shows.
func bar(total, done, failed, busy int32) string {
	const width = 20
	if total <= 0 {
		return "[" + strings.Repeat(" ", width) + "]"
	}
	counts := []int32{done, failed, busy, total - done - failed - busy}
	cells, largest, sum := make([]int, len(counts)), 0, 0
	for i, n := range counts {
		if n > 0 {
			cells[i] = max(1, int(min(n, total))*width/int(total))
		}
		if sum += cells[i]; n > counts[largest] {
			largest = i
		}
	}
	cells[largest] = max(1, cells[largest]+width-sum)
	drawn := "["
	for i, mark := range []string{"#", "x", ">", "."} {
		drawn += strings.Repeat(mark, cells[i])
	}
	return drawn + "]"
}

// Hash returns the commit of a revision such as "main@sha1:<commit>".
func Hash(revision string) string {
	_, hash, _ := strings.Cut(revision, "sha1:")
	return hash
}

// Short abbreviates a revision as the controller's messages do: "main@1a2b3c4".
func Short(revision string) string {
	ref, hash, _ := strings.Cut(revision, "sha1:")
	return fmt.Sprintf("%s%.7s", ref, hash)
}
