// Package gitserver serves Git repositories over smart HTTP, for the demo and the tests.
package gitserver

import (
	"fmt"
	"net/http"
	"net/http/cgi"
	"os/exec"
)

// Handler serves every repository under dir, read-only and to anyone, with the installed git.
func Handler(dir string) (http.Handler, error) {
	git, err := exec.LookPath("git")
	if err != nil {
		return nil, fmt.Errorf("serve repositories: %w", err)
	}
	return &cgi.Handler{
		Path: git,
		Args: []string{"http-backend"},
		Env:  []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1", "GIT_CONFIG_NOSYSTEM=1"},
	}, nil
}
