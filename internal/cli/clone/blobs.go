package clone

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
)

// catFile is a running "git cat-file --batch" or "--batch-check". It is not safe for concurrent use.
type catFile struct {
	git    *exec.Cmd
	in     io.WriteCloser
	out    *bufio.Reader
	stderr bytes.Buffer
}

func startCatFile(git *exec.Cmd) (*catFile, error) {
	c := &catFile{git: git}
	git.Stderr = &c.stderr
	in, inErr := git.StdinPipe()
	out, outErr := git.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	c.in, c.out = in, bufio.NewReader(out)
	if err := git.Start(); err != nil {
		return nil, err
	}
	return c, nil
}

// size asks for a blob. With --batch, its content must be read next.
func (c *catFile) size(id string) (size int64, err error) {
	if _, err := fmt.Fprintln(c.in, id); err != nil {
		return 0, c.failure(err)
	}
	header, err := c.out.ReadString('\n')
	if err != nil {
		return 0, c.failure(err)
	}
	if _, err := fmt.Sscanf(header, id+" blob %d", &size); err != nil {
		return 0, fmt.Errorf("git cat-file: %s", strings.TrimSpace(header))
	}
	return size, nil
}

func (c *catFile) content(id string) ([]byte, error) {
	size, err := c.size(id)
	if err != nil {
		return nil, err
	}
	data := make([]byte, size+1) // a line break follows it
	if _, err := io.ReadFull(c.out, data); err != nil {
		return nil, c.failure(err)
	}
	return data[:size], nil
}

// failure explains a broken pipe with git's last words.
func (c *catFile) failure(err error) error {
	c.stop()
	return fmt.Errorf("git cat-file: %w", described{err, strings.TrimSpace(c.stderr.String())})
}

// stop may be called more than once, and on nil.
func (c *catFile) stop() {
	if c != nil {
		_ = c.in.Close()
		_ = c.git.Wait() // whoever missed an answer has had the error
	}
}
