// Tools installs a program that the checks need into the user's cache folder and prints the folder that holds it.
//
//	go run ./test/tools kubernetes|gitea|golangci-lint
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/nodeseal/nodeseal/internal/cli/demo/sandbox"
)

// versions are the releases taken from conda-forge.
var versions = map[string]string{"gitea": "1.25.5", "golangci-lint": "2.12.2"}

func main() {
	if len(os.Args) != 2 || os.Args[1] != "kubernetes" && versions[os.Args[1]] == "" {
		fmt.Fprintln(os.Stderr, "usage: tools kubernetes|gitea|golangci-lint")
		os.Exit(2)
	}
	dir, err := install(context.Background(), os.Args[1])
	if err != nil {
		fmt.Fprintln(os.Stderr, "tools:", err)
		os.Exit(1)
	}
	fmt.Println(dir)
}

func install(ctx context.Context, name string) (string, error) {
	if name == "kubernetes" {
		return sandbox.Kubernetes(ctx)
	}
	return sandbox.Conda(ctx, name+"-"+versions[name], name+"="+versions[name])
}
