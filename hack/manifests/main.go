// Manifests prints all that a cluster needs but a GitSource, for one image.
//
//	go run ./hack/manifests nodeseal:v1.0.0 > install.yaml
package main

import (
	"fmt"
	"os"

	"github.com/nodeseal/nodeseal/internal/cli/install"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: manifests IMAGE")
		os.Exit(2)
	}
	if _, err := (&install.Setup{Image: os.Args[1]}).Export(os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "manifests:", err)
		os.Exit(1)
	}
}
