package sandbox

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

func TestChildrenAndFoldersGoWithAKilledParent(t *testing.T) {
	if os.Getenv("SANDBOX_TEST_PARENT") != "" {
		dir, remove, err := TempDir("", "parent-")
		check(t, err)
		defer remove()
		child := exec.Command("sh", "-c", `sleep 600 & echo "$0" >&3; wait`, dir)
		child.ExtraFiles = []*os.File{os.Stdout}
		p, err := StartProcess(child, filepath.Join(dir, "log"))
		check(t, err)
		check(t, p.Wait())
		return
	}
	parent := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), "SANDBOX_TEST_PARENT=1")
	pipe, err := parent.StdoutPipe()
	check(t, err)
	check(t, parent.Start())
	dir, err := bufio.NewReader(pipe).ReadString('\n')
	check(t, err)
	dir = strings.TrimSpace(dir)
	if !exists(dir) {
		t.Fatalf("the parent printed %q, which is no folder", dir)
	}
	check(t, parent.Process.Kill())

	// The child and the grandchild hold the pipe open for as long as they live.
	check(t, pipe.(*os.File).SetReadDeadline(time.Now().Add(time.Minute)))
	_, err = io.ReadAll(pipe)
	check(t, err)
	_ = parent.Wait()
	check(t, wait.PollUntilContextTimeout(t.Context(), 20*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		return !exists(dir), nil
	}))
}

func TestAFailureCarriesTheEndOfTheLog(t *testing.T) {
	p, err := StartProcess(exec.Command("sh", "-c", "echo no such port >&2; exit 3"), filepath.Join(t.TempDir(), "log"))
	check(t, err)
	if err := p.Wait(); err == nil || !strings.Contains(err.Error(), "exit status 3\nno such port") {
		t.Errorf("error = %v, want the status and the log", err)
	}
}

func TestCachedFillsOnceAndForgetsAFailedTry(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	broken := errors.New("connection lost")
	_, err := Cached(t.Context(), "tool", func(dir string) error {
		return errors.Join(broken, os.WriteFile(filepath.Join(dir, "half"), nil, 0o644))
	})
	if !errors.Is(err, broken) {
		t.Fatalf("error = %v, want %v", err, broken)
	}
	var fills atomic.Int32
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			dir, err := Cached(t.Context(), "tool", func(dir string) error {
				fills.Add(1)
				return os.WriteFile(filepath.Join(dir, "whole"), nil, 0o644)
			})
			if err != nil || !exists(filepath.Join(dir, "whole")) || exists(filepath.Join(dir, "half")) {
				t.Errorf("Cached = %s, %v; want a folder with only the second try's file", dir, err)
			}
		})
	}
	callers.Wait()
	if fills.Load() != 1 {
		t.Errorf("filled %d times, want 1", fills.Load())
	}
}
