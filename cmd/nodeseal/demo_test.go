package main

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nodeseal/nodeseal/internal/cli/demo/sandbox"
)

// A demoRun is the demo as an ordinary user runs it, in a home of its own outside the checkout.
type demoRun struct {
	t       *testing.T
	home    string
	cmd     *exec.Cmd
	lines   *bufio.Scanner
	printed strings.Builder
	// alive is a pipe that every descendant of the demo inherits, so it closes when the last one ends.
	alive *os.File
}

func startDemo(t *testing.T, args ...string) *demoRun {
	r := &demoRun{t: t}
	programs, err := sandbox.Kubernetes(t.Context())
	r.check(err)
	nodeseal, err := exec.LookPath("nodeseal")
	r.check(err)
	git, err := exec.LookPath("git")
	r.check(err)
	var remove func()
	r.home, remove, err = sandbox.TempDir("", "demo user's home ")
	r.check(err)
	t.Cleanup(remove)
	// Copies, since another user cannot reach the originals. Git is the only program on the PATH.
	install := exec.Command("sh", "-ec", `mkdir bin path tmp; ln -s "$0" path/; cp "$@" bin/; chmod -R a+rwX .`,
		git, nodeseal, programs+"/etcd", programs+"/kube-apiserver", programs+"/kubectl")
	install.Dir = r.home
	if out, err := install.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}

	r.cmd = r.command(r.home+"/bin/nodeseal", append([]string{"demo"}, args...)...)
	r.cmd.Env = append(r.cmd.Env, "PATH="+r.home+"/path", "KUBEBUILDER_ASSETS="+r.home+"/bin")
	stdout, err := r.cmd.StdoutPipe()
	r.check(err)
	r.check(stdout.(*os.File).SetReadDeadline(time.Now().Add(8 * time.Minute)))
	r.cmd.Stderr, r.lines = r.cmd.Stdout, bufio.NewScanner(stdout)
	alive, inherited, err := os.Pipe()
	r.check(err)
	defer inherited.Close()
	r.alive, r.cmd.ExtraFiles = alive, []*os.File{inherited}
	r.check(r.cmd.Start())
	t.Cleanup(func() {
		_ = r.cmd.Process.Kill() // it has ended, unless the test failed
		alive.Close()
		t.Log(r.printed.String())
	})
	return r
}

func (r *demoRun) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = r.home, []string{"HOME=" + r.home, "TMPDIR=" + r.home + "/tmp", "PATH=" + os.Getenv("PATH")}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	}
	return cmd
}

// expect reads output until each pattern, in order, has matched a line.
func (r *demoRun) expect(patterns ...string) {
	r.t.Helper()
	for _, pattern := range patterns {
		for found := false; !found; {
			if !r.lines.Scan() {
				r.t.Fatalf("the output ended with no line like %q (%v)", pattern, r.lines.Err())
			}
			r.printed.WriteString(r.lines.Text() + "\n")
			found = regexp.MustCompile(pattern).MatchString(r.lines.Text())
		}
	}
}

func (r *demoRun) expectCleanExit(code int) {
	r.t.Helper()
	for r.lines.Scan() {
		r.printed.WriteString(r.lines.Text() + "\n")
	}
	r.check(r.lines.Err())
	if err := r.cmd.Wait(); r.cmd.ProcessState.ExitCode() != code {
		r.t.Errorf("the demo ended with %v, want exit code %d", err, code)
	}
	r.check(r.alive.SetReadDeadline(time.Now().Add(time.Minute)))
	if _, err := io.ReadAll(r.alive); err != nil {
		r.t.Errorf("a process of the demo is left: %v", err)
	}
	if left, err := os.ReadDir(filepath.Join(r.home, "tmp")); err != nil || len(left) > 0 {
		r.t.Errorf("the demo left the files %v (%v)", left, err)
	}
}

func (r *demoRun) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func TestDemoShowsAllFourScenesAndLeavesNothing(t *testing.T) {
	r := startDemo(t)
	r.expect(
		`^1\. A signed commit`, `cp-\d +ready`, `worker-\d +ready`, `ok +all 9 nodes have maxPods`,
		`^2\. An unsigned commit`, `controller +refused: `, `ok +the cluster stays on`,
		`^3\. A bad commit`, `cp-\d +failed: .*/etc/issue`, `ok +the other 8 nodes`,
		`^4\. git revert`, `ok .* is rolled out`,
		`^All four happened`)
	r.expectCleanExit(0)
	if strings.Contains(r.printed.String(), "\x1b") {
		t.Error("output that is not a terminal has escape codes")
	}
}

func TestDemoThatIsInterruptedFailsAndLeavesNothing(t *testing.T) {
	r := startDemo(t)
	r.expect(`cp-\d +takes its turn`)
	r.check(r.cmd.Process.Signal(os.Interrupt))
	r.expect(`^nodeseal demo: interrupted$`)
	r.expectCleanExit(1)
}

func TestDemoKeepRunsTheCommandsThatItPrints(t *testing.T) {
	r := startDemo(t, "--keep")
	r.expect(`^All four happened`, `In another shell:`)
	r.printed.Reset()
	r.expect(`git push`)

	shell := r.command("sh", "-e")
	shell.Stdin = strings.NewReader(`edit() { sed 's/maxPods: .*/maxPods: 77/' "$1" >../edited; mv ../edited "$1"; }; EDITOR=edit` + "\n" + r.printed.String())
	out, err := shell.CombinedOutput()
	if err != nil || !strings.Contains(string(out), "nodeconfig.nodeseal.io/gpu-2") {
		t.Fatalf("the printed commands: %v\n%s", err, out)
	}

	r.expect(`controller +verified`, `gpu-\d +ready`, `gpu-\d +ready`)
	configs, err := filepath.Glob(r.home + "/tmp/nodeseal-demo-*/nodes/gpu-2/var/lib/kubelet/config.yaml")
	if err != nil || len(configs) != 1 {
		t.Fatalf("gpu-2's kubelet configuration: %v, %v", configs, err)
	}
	if config, _ := os.ReadFile(configs[0]); !strings.Contains(string(config), "maxPods: 77") {
		t.Errorf("the user's commit is not on gpu-2:\n%s", config)
	}
	r.check(r.cmd.Process.Signal(os.Interrupt))
	r.expectCleanExit(0)
}
