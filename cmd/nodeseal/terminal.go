package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/nodeseal/nodeseal/internal/text/printable"
)

// terminalWidth reports whether w is a terminal that can be redrawn, and how wide it is.
func terminalWidth(w io.Writer) (int, bool) {
	file, ok := w.(*os.File)
	if !ok || os.Getenv("TERM") == "dumb" {
		return 0, false
	}
	width, _, err := term.GetSize(int(file.Fd()))
	return width, err == nil && width > 0
}

// printText spells out what a terminal would obey or hide. A pipe or a file gets the text as it is.
func printText(w io.Writer, text string) error {
	if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		text = printable.Text(text)
	}
	_, err := io.WriteString(w, text)
	return err
}

// progress tells what a command waits for. On a terminal each report replaces the last.
type progress struct {
	w io.Writer
	// rows is how many rows of the screen the last report takes.
	rows int
}

func (p *progress) tell(line string) {
	p.clear()
	fmt.Fprintln(p.w, line)
	if width, onScreen := terminalWidth(p.w); onScreen {
		p.rows = (len([]rune(line)) + width - 1) / width
	}
}

func (p *progress) clear() {
	fmt.Fprint(p.w, strings.Repeat("\x1b[A\x1b[2K", p.rows))
	p.rows = 0
}

// agrees asks a question, to which the end of input and an interrupt are a no.
func agrees(cmd *cobra.Command, question string) bool {
	fmt.Fprint(cmd.ErrOrStderr(), question, " [y/N] ")
	answered := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
		answered <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answered:
		return answer == "y" || answer == "yes"
	case <-cmd.Context().Done():
		return false
	}
}
