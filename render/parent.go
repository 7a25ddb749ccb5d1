package render

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os/exec"
	"strings"

	"github.com/nodeseal/nodeseal/render/internal/tree"
)

// The parent sends a job. The child then sends messages, and gets a tree.Entry for each request.
type (
	job struct {
		Dir     string
		Options Options
		// Remember says that more jobs may follow, with many of the same objects.
		Remember bool
	}
	message struct {
		Request *tree.Request
		Outcome outcome
	}
	outcome struct {
		Objects  []encodedObject
		Warnings []string
		Refusals refusals
		Invalid  *contentError
	}
	encodedObject struct {
		Kind string
		JSON []byte
	}
)

// errHungUp stands for any failure of the pipes, which the way that the child ended explains better.
var errHungUp = errors.New("it gave no result")

// A process is a child that waits for a job.
type process struct {
	cmd     *exec.Cmd
	decoder *gob.Decoder
	encoder *gob.Encoder
	stderr  head
}

func start() (*process, error) {
	self, err := executable()
	if err != nil {
		return nil, err
	}
	p := &process{cmd: exec.Command(self)}
	p.cmd.Args, p.cmd.Env, p.cmd.Dir, p.cmd.Stderr = []string{childName}, []string{}, "/", &p.stderr
	stdin, inErr := p.cmd.StdinPipe()
	stdout, outErr := p.cmd.StdoutPipe()
	if err = errors.Join(inErr, outErr); err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	p.decoder, p.encoder = gob.NewDecoder(stdout), gob.NewEncoder(stdin)
	return p, nil
}

// run has the child do j. It ends a child that did not get to an outcome.
func (b *Builder) run(ctx context.Context, j job, files *tree.Tree) (out outcome, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, j.Options.Timeout,
		fmt.Errorf("rendering %s took more than the limit of %s; --render-timeout raises it", j.Dir, j.Options.Timeout))
	defer cancel()

	if b.child == nil {
		if b.child, err = start(); err != nil {
			return outcome{}, fmt.Errorf("start the render process: %w", err)
		}
	}
	p := b.child
	spare := context.AfterFunc(ctx, func() { _ = p.cmd.Process.Kill() })
	if out, err = p.serve(j, files); !spare() || err != nil {
		b.Close()
	}
	switch {
	case err == nil:
		return out, nil
	case ctx.Err() != nil:
		return outcome{}, context.Cause(ctx)
	case !errors.Is(err, errHungUp):
		return outcome{}, err
	case strings.Contains(string(p.stderr), outOfMemory) || strings.Contains(string(p.stderr), "cannot allocate memory"):
		return outcome{}, &contentError{Memory: true, Text: fmt.Sprintf("rendering %s needs more memory than the limit of %s; --render-memory raises it",
			j.Dir, tree.FormatSize(j.Options.MaxMemory))}
	}
	cause, _, _ := strings.Cut(string(p.stderr), "\n")
	return outcome{}, fmt.Errorf("the render process ended (%s) and %w %s", p.cmd.ProcessState, err, cause)
}

// serve answers the child's requests until it has an outcome, or the repository cannot be read.
func (p *process) serve(j job, files *tree.Tree) (outcome, error) {
	var reply any = j
	for {
		var m message
		if p.encoder.Encode(reply) != nil || p.decoder.Decode(&m) != nil {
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
