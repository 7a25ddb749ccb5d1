package demo

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/mitchellh/go-wordwrap"
	"golang.org/x/term"
)

// ANSI styles.
const (
	bold   = "1"
	dim    = "2"
	red    = "31"
	green  = "32"
	yellow = "33"
)

// A screen prints a log. In a terminal it also keeps a board of the nodes below the log's last line.
type screen struct {
	out      io.Writer
	start    time.Time
	terminal bool
	color    bool
	board    []string
}

func newScreen(out io.Writer) *screen {
	f, ok := out.(*os.File)
	terminal := ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb"
	return &screen{out: out, start: time.Now(), terminal: terminal, color: terminal && os.Getenv("NO_COLOR") == ""}
}

func (s *screen) paint(style, text string) string {
	if !s.color {
		return text
	}
	return "\x1b[" + style + "m" + text + "\x1b[0m"
}

func (s *screen) heading(text string) {
	s.update("\n"+s.paint(bold, text)+"\n", s.board)
}

// event logs something that happened, under the name of who did it.
func (s *screen) event(who, what string) {
	elapsed := s.paint(dim, fmt.Sprintf("%6.1fs", time.Since(s.start).Seconds()))
	s.update(fmt.Sprintf("%s  %-10s %s\n", elapsed, who, s.wrap(what, 20)), s.board)
}

// proven logs a claim that has been checked.
func (s *screen) proven(format string, args ...any) {
	s.update(s.paint(green, "     ok")+"  "+s.wrap(fmt.Sprintf(format, args...), 9)+"\n", s.board)
}

// wrap fits text that starts in a column into the terminal. A log keeps it on one line.
func (s *screen) wrap(text string, column int) string {
	if !s.terminal {
		return text
	}
	width, _, err := term.GetSize(int(s.out.(*os.File).Fd()))
	if err != nil || width < 2*column {
		return text
	}
	return strings.ReplaceAll(wordwrap.WrapString(text, uint(width-column-1)), "\n", "\n"+strings.Repeat(" ", column))
}

// showBoard draws each node's phase, and what the rollout waits for.
func (s *screen) showBoard(h history, status string) {
	if !s.terminal {
		return
	}
	spinner := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
	looks := map[phase]struct{ style, mark string }{
		waiting:  {dim, "·"},
		applying: {yellow, string(spinner[int(time.Since(s.start)/(100*time.Millisecond))%len(spinner)])},
		applied:  {green, "✓"},
		failed:   {red, "✗"},
	}
	board := []string{""}
	for _, p := range pools {
		row := fmt.Sprintf("         %-14s", p.group)
		for _, node := range p.nodes {
			look := looks[h.latest(node)]
			row += s.paint(look.style, fmt.Sprintf(" %s %-9s", look.mark, node))
		}
		board = append(board, row)
	}
	status, _, _ = strings.Cut(status, "\n")
	s.update("", append(board, "         "+s.paint(dim, status)))
}

// update erases the board, adds text to the log and draws a new board, in one write so that nothing flickers.
func (s *screen) update(text string, board []string) {
	if len(s.board) > 0 {
		text = fmt.Sprintf("\r\x1b[%dA\x1b[J", len(s.board)) + text
	}
	if len(board) > 0 {
		// With wrapping off, each line takes one row however narrow the terminal is.
		text += "\x1b[?7l" + strings.Join(board, "\n") + "\n\x1b[?7h"
	}
	s.board = board
	fmt.Fprint(s.out, text)
}
