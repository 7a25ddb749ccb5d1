package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// nodeseal is the path of the program under test.
var nodeseal string

func TestMain(m *testing.M) { os.Exit(run(m)) }

func run(m *testing.M) int {
	log.SetLogger(logr.Discard())
	dir, err := os.MkdirTemp("", "nodeseal-e2e-")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer os.RemoveAll(dir)
	nodeseal = filepath.Join(dir, "nodeseal")
	if out, err := exec.Command("go", "build", "-o", nodeseal, "../../cmd/nodeseal").CombinedOutput(); err != nil {
		fmt.Fprintf(os.Stderr, "build nodeseal: %v\n%s", err, out)
		return 1
	}
	return m.Run()
}
