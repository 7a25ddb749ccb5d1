// Command reference writes the manual's page for each kind, from the CRDs, and the one for the states of a turn.
package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"

	"github.com/nodeseal/nodeseal/config"
)

func main() {
	dir := flag.String("o", "docs/reference", "the folder to write to")
	flag.Parse()
	if err := write(*dir); err != nil {
		fmt.Fprintln(os.Stderr, "reference:", err)
		os.Exit(1)
	}
}

func write(dir string) error {
	crds, err := config.CRDs()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	pages := map[string]string{"README.md": index(crds), "turns.md": turns()}
	for _, crd := range crds {
		pages[fileName(crd)] = page(crd)
	}
	for name, text := range pages {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			return err
		}
	}
	return nil
}
