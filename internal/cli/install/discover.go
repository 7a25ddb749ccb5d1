package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/cli/clone"
	"github.com/nodeseal/nodeseal/internal/cli/scaffold"
)

func cleanPath(name string) string { return path.Clean(strings.TrimLeft(name, "/")) }

// Discover fills in, for a new source, what the clone around the working folder knows: the URL, the
// branch and the overlay. It returns the folder of keys that the clone has, or "".
func (w *Wishes) Discover(ctx context.Context, kubeContext string) (keys string, err error) {
	var here clone.Clone
	root := here.Root(ctx)
	if root == "" {
		return "", nil
	}
	if w.URL == "" {
		if w.URL = here.URL(ctx); w.URL == "" {
			return "", errors.New("this clone has no remote; push it to a server that the cluster can reach, or pass --url")
		}
		_, branch := here.Upstream(ctx)
		if w.Ref == (v1alpha1.GitRef{}) {
			w.Ref.Branch = branch
		}
	}
	if w.Path == "" {
		if w.Path, err = chooseOverlay(scaffold.Clusters(root), here.Ask(ctx, "rev-parse", "--show-prefix"), kubeContext); err != nil {
			return "", err
		}
	}
	keys = filepath.Join(root, cmp.Or(w.KeysPath, scaffold.KeysDir))
	if _, err := os.Stat(keys); err != nil || w.Keys != nil || w.Mode == string(v1alpha1.VerifyNone) {
		return "", nil //nolint:nilerr // a repository need not hold keys
	}
	w.KeysPath = cmp.Or(w.KeysPath, scaffold.KeysDir)
	return keys, nil
}

// chooseOverlay picks the cluster's folder that we are in, the only one, or the one named as the
// context. In a repository of another layout it is the working folder, given from the root.
func chooseOverlay(clusters []string, working, kubeContext string) (string, error) {
	if len(clusters) == 0 {
		return cleanPath(working), nil
	}
	// kubeadm's contexts read USER@CLUSTER, and EKS's end in /CLUSTER.
	named := kubeContext[strings.LastIndexAny(kubeContext, "@/")+1:]
	inside := slices.IndexFunc(clusters, func(name string) bool { return strings.HasPrefix(working, scaffold.ClustersDir+"/"+name+"/") })
	switch {
	case inside >= 0:
		return cleanPath(working), nil
	case len(clusters) == 1:
		return path.Join(scaffold.ClustersDir, clusters[0]), nil
	case slices.Contains(clusters, named):
		return path.Join(scaffold.ClustersDir, named), nil
	}
	return "", fmt.Errorf("name this cluster's overlay, one of: %s/%s", scaffold.ClustersDir, strings.Join(clusters, ", "+scaffold.ClustersDir+"/"))
}

// RepositoryPath returns a folder as a path from the root of the repository. One that is not in
// the clone around the working folder is taken to be such a path already.
func RepositoryPath(ctx context.Context, dir string) (string, error) {
	there := clone.Clone{Dir: dir}
	if root := there.Root(ctx); root != "" && root == (clone.Clone{}).Root(ctx) {
		return cleanPath(there.Ask(ctx, "rev-parse", "--show-prefix")), nil
	}
	if !filepath.IsLocal(dir) {
		return "", fmt.Errorf("%s is not in the repository; run this in its clone", dir)
	}
	return cleanPath(filepath.ToSlash(dir)), nil
}

// CompleteSSH makes sure that an SSH URL has a key, and takes the server's own from the user's known_hosts if none was given.
func (s *Setup) CompleteSSH(ctx context.Context) error {
	spec := &s.Source.Spec
	server := host(spec.URL)
	if parsed, err := url.Parse(spec.URL); err == nil && parsed.Scheme == "ssh" {
		if server = parsed.Hostname(); parsed.Port() != "" && parsed.Port() != "22" {
			server = "[" + server + "]:" + parsed.Port()
		}
	} else if strings.Contains(spec.URL, "://") || !strings.Contains(spec.URL, "@") {
		return nil
	}
	switch have := s.secret(spec.SecretRef); {
	case have["identity"] == nil:
		return fmt.Errorf(`the cluster needs a key of its own to read %s. Make one, give deploy-key.pub read access
on the forge, and pass --ssh-key-file ~/deploy-key; or pass an https:// URL with --url:

  ssh-keygen -t ed25519 -N '' -f ~/deploy-key`, spec.URL)
	case have["known_hosts"] != nil:
		return nil
	}
	home, _ := os.UserHomeDir()
	known, _ := exec.CommandContext(ctx, "ssh-keygen", "-q", "-F", server, "-f", filepath.Join(home, ".ssh", "known_hosts")).Output()
	if len(known) == 0 {
		return fmt.Errorf("~/.ssh/known_hosts does not list %s; pass its host keys with --known-hosts-file", server)
	}
	s.add(spec.SecretRef, "", map[string][]byte{"known_hosts": known})
	return nil
}
