//go:build !race

package render_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/nodeseal/nodeseal/render"
)

// watched calls a function with the render process's ID, while that waits for its first answer.
type watched struct {
	fs.FS
	t    *testing.T
	look func(pid int)
}

func (w *watched) Open(name string) (fs.File, error) {
	if look := w.look; look != nil {
		w.look = nil
		look(onlyChild(w.t))
	}
	return w.FS.Open(name)
}

func onlyChild(t *testing.T) int {
	names, _ := filepath.Glob("/proc/[0-9]*/status")
	var children []string
	for _, name := range names {
		if status, _ := os.ReadFile(name); strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", os.Getpid())) {
			children = append(children, filepath.Base(filepath.Dir(name)))
		}
	}
	if len(children) != 1 {
		t.Fatalf("this process has the children %v, want one", children)
	}
	pid, _ := strconv.Atoi(children[0])
	return pid
}

func TestTheChildIsConfined(t *testing.T) {
	repo := &watched{FS: only(item()).fs(), t: t, look: func(pid int) {
		if environment, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid)); err != nil || len(environment) > 0 {
			t.Errorf("its environment has %d bytes, %v", len(environment), err)
		}
		limits, err := os.ReadFile(fmt.Sprintf("/proc/%d/limits", pid))
		if !regexp.MustCompile(`(?s)Max data size +1207959552 +1207959552 .*Max open files +0 +0 `).Match(limits) {
			t.Errorf("its limits are %s, %v", limits, err)
		}
	}}
	build(t, repo, ".")
	if repo.look != nil {
		t.Error("the child read nothing")
	}
}

func TestAKilledChildIsWorthAnotherTry(t *testing.T) {
	repo := &watched{FS: only(item()).fs(), t: t, look: func(pid int) {
		if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
			t.Error(err)
		}
	}}
	_, err := render.Build(t.Context(), repo, ".", render.Options{})
	if err == nil || errors.Is(err, render.ErrInvalid) || !strings.Contains(err.Error(), "signal: killed") {
		t.Errorf("got %v", err)
	}
}
