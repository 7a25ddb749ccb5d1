// Package rig holds what the lab and the VM lab have in common.
package rig

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nodeseal/nodeseal/internal/cli/demo/sandbox"
)

// Install installs the Debian packages of the programs that this machine lacks; needs maps programs to packages.
// It lets one caller in at a time: test packages start side by side, and apt-get update fails at once if another has its lists.
func Install(ctx context.Context, needs map[string]string) error {
	lock, err := sandbox.Lock(ctx, "lab-apt")
	if err != nil {
		return err
	}
	defer lock.Close()
	var missing []string
	for program, pkg := range needs {
		if _, err := exec.LookPath(program); err != nil {
			missing = append(missing, pkg)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	for _, args := range [][]string{{"update"}, append([]string{"install", "--yes", "--no-install-recommends"}, missing...)} {
		apt := exec.CommandContext(ctx, "apt-get", append([]string{"-o", "DPkg::Lock::Timeout=300"}, args...)...)
		apt.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive")
		if _, err := Output(apt); err != nil {
			return fmt.Errorf("it needs the packages %s: %w", strings.Join(missing, ", "), err)
		}
	}
	return nil
}

// Build compiles the checkout that holds the working directory into a static, stripped program.
func Build(ctx context.Context, path, version string) error {
	build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-ldflags=-s -w -X main.version="+version,
		"-o", path, "github.com/nodeseal/nodeseal/cmd/nodeseal")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	_, err := Output(build)
	return err
}

// Output runs cmd and returns its standard output. An error holds the command and the end of what it printed.
func Output(cmd *exec.Cmd) (string, error) {
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		printed := strings.TrimSpace(stdout.String() + stderr.String())
		printed = printed[max(0, len(printed)-4000):]
		return stdout.String(), fmt.Errorf("%s %s: %w\n%s", filepath.Base(cmd.Path), strings.Join(cmd.Args[1:], " "), err, printed)
	}
	return stdout.String(), nil
}

// WriteFile makes the file's folders, and makes a script executable.
func WriteFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if bytes.HasPrefix(data, []byte("#!")) {
		return os.WriteFile(path, data, 0o755)
	}
	return os.WriteFile(path, data, 0o644)
}

// Until calls check, with a pause between calls, until it returns nil. After patience it gives up with check's last error.
func Until(ctx context.Context, pause, patience time.Duration, check func(context.Context) error) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, pause, patience, true, func(ctx context.Context) (bool, error) {
		err := check(ctx)
		if ctx.Err() == nil || last == nil {
			last = err
		}
		return err == nil, nil
	})
	if err != nil {
		return fmt.Errorf("gave up waiting: %w", last)
	}
	return nil
}
