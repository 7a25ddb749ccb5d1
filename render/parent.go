package render

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"

	"github.com/nodeseal/nodeseal/render/internal/tree"
)

// The parent sends a job. The child then sends messages, and gets a tree.Entry for each request.
type (
	job struct {
		Dir     string
		Options Options
	}
	message struct {
		Request *tree.Request
		Outcome outcome
	}
	outcome struct {
		Objects  []encodedObject
		Warnings []string
		Invalid  *contentError
	}
	encodedObject struct {
		Kind string
		JSON []byte
	}
)

// errHungUp stands for any failure of the pipes, which the way that the child ended explains better.
var errHungUp = errors.New("it gave no result")

// runChild has a child process do j.
func runChild(ctx context.Context, j job, files *tree.Tree) (outcome, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, j.Options.Timeout,
		fmt.Errorf("rendering %s took more than the limit of %s; --render-timeout raises it", j.Dir, j.Options.Timeout))
	defer cancel()

	self, err := executable()
	if err != nil {
		return outcome{}, fmt.Errorf("start the render process: %w", err)
	}
	var stderr head
	cmd := exec.CommandContext(ctx, self)
	cmd.Args, cmd.Env, cmd.Dir, cmd.Stderr = []string{childName}, []string{}, "/", &stderr
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err = errors.Join(inErr, outErr); err == nil {
		err = cmd.Start()
	}
	var out outcome
	if err == nil {
		out, err = serve(j, files, stdout, stdin)
		_ = cmd.Process.Kill() // whatever happened, it has no more to say
		_ = cmd.Wait()
	}
	switch {
	case err == nil:
		return out, nil
	case ctx.Err() != nil:
		return outcome{}, context.Cause(ctx)
	case cmd.Process == nil:
		return outcome{}, fmt.Errorf("start the render process: %w", err)
	case !errors.Is(err, errHungUp):
		return outcome{}, err
	case strings.Contains(string(stderr), outOfMemory) || strings.Contains(string(stderr), "cannot allocate memory"):
		return outcome{}, &contentError{Text: fmt.Sprintf("rendering %s needs more memory than the limit of %s; --render-memory raises it",
			j.Dir, tree.FormatSize(j.Options.MaxMemory))}
	}
	cause, _, _ := strings.Cut(string(stderr), "\n")
	return outcome{}, fmt.Errorf("the render process ended (%s) and %w %s", cmd.ProcessState, err, cause)
}

// serve answers the child's requests until it has an outcome, or the repository cannot be read.
func serve(j job, files *tree.Tree, r io.Reader, w io.Writer) (outcome, error) {
	decoder, encoder := gob.NewDecoder(r), gob.NewEncoder(w)
	var reply any = j
	for {
		var m message
		if encoder.Encode(reply) != nil || decoder.Decode(&m) != nil {
			return outcome{}, errHungUp
		}
		if m.Request == nil {
			return m.Outcome, nil
		}
		entry, err := files.Answer(*m.Request)
		if err != nil {
			return outcome{}, err
		}
		reply = entry
	}
}

// head keeps the start of what is written to it, which is where a crash gives its cause.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	*h = append(*h, p[:min(len(p), 1024-len(*h))]...)
	return len(p), nil
}
