package forge

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/source"
)

// target is where a source's statuses go.
type target struct {
	provider v1alpha1.ForgeProvider
	// repository is its address in the forge's API.
	repository string
	context    string
}

func (t target) is(stored *v1alpha1.CommitReports) bool {
	return stored != nil && stored.Repository == t.repository && stored.Context == t.context
}

// Check reports, without using the network, why spec.commitStatus names no place for statuses.
func Check(src *v1alpha1.GitSource) error {
	if src.Spec.CommitStatus == nil {
		return nil
	}
	_, err := targetOf(src, "")
	return err
}

// targetOf returns where the source's statuses go, in the cluster with the given ID.
func targetOf(src *v1alpha1.GitSource, clusterID string) (target, error) {
	t, err := repositoryOf(src)
	if err != nil {
		return target{}, err
	}
	if err := source.CheckCleartext(t.repository); err != nil && !src.Spec.InsecureHTTP {
		return target{}, fmt.Errorf("commitStatus: %w", err)
	}
	t.context = contextOf(src, clusterID)
	return t, nil
}

// contextOf names the status. The default holds the cluster's ID, or else two clusters on one path would hide each other's state.
func contextOf(src *v1alpha1.GitSource, clusterID string) string {
	if given := src.Spec.CommitStatus.Context; given != "" {
		return given
	}
	overlay := cmp.Or(path.Clean("/" + string(src.Spec.Path))[1:], src.Name)
	shared := fmt.Sprintf("nodeseal/%.240s", overlay)
	if inUse := src.Status.CommitStatus; inUse != nil && inUse.Context == shared {
		return shared // a branch rule may require this name
	}
	return fmt.Sprintf("nodeseal/%.230s@%.8s", overlay, clusterID)
}

// repositoryOf returns a target with no context.
func repositoryOf(src *v1alpha1.GitSource) (target, error) {
	spec := src.Spec.CommitStatus
	site, repo, err := splitURL(src.Spec.URL)
	if err != nil {
		return target{}, err
	}
	api, err := url.Parse(strings.TrimRight(spec.APIURL, "/"))
	if err != nil {
		return target{}, errors.New("commitStatus.apiURL is no URL")
	}
	t := target{provider: cmp.Or(spec.Provider, providerOf(api.Hostname()), providerOf(site.Hostname()))}
	if t.provider == "" {
		return target{}, fmt.Errorf("the name %s does not tell which forge it is; set commitStatus.provider to GitHub, GitLab or Gitea", site.Hostname())
	}
	segments := strings.Split(repo, "/")
	if len(segments) < 2 {
		return target{}, fmt.Errorf("the URL's path, %q, does not name an owner and a repository", repo)
	}
	if t.provider == v1alpha1.GitLab {
		// Groups nest, so only apiURL can tell a folder that GitLab is served from apart from a group.
		if folder := strings.TrimSuffix(api.Path, "/api/v4"); folder != "" && strings.HasPrefix(src.Spec.URL, "http") {
			repo = strings.TrimPrefix(repo, folder[1:]+"/")
		}
		t.repository = cmp.Or(api.String(), site.String()+"/api/v4") + "/projects/" + url.PathEscape(repo)
		return t, nil
	}
	last := len(segments) - 2
	root := cmp.Or(api.String(), apiRoot(t.provider, site.JoinPath(segments[:last]...)))
	t.repository = root + "/repos/" + url.PathEscape(segments[last]) + "/" + url.PathEscape(segments[last+1])
	return t, nil
}

// webHosts are the sites behind hosts that serve only Git.
var webHosts = map[string]string{"ssh.github.com": "github.com", "www.github.com": "github.com", "altssh.gitlab.com": "gitlab.com"}

// splitURL returns the web site of a Git URL, and the repository's path there.
func splitURL(address string) (site *url.URL, repo string, err error) {
	if !strings.Contains(address, "://") {
		address = "ssh://" + strings.Replace(address, ":", "/", 1)
	}
	u, err := url.Parse(address)
	if err != nil {
		return nil, "", errors.New("the repository's URL cannot be read")
	}
	site = &url.URL{Scheme: u.Scheme, Host: strings.ToLower(u.Host)}
	if u.Scheme == "ssh" {
		site.Scheme, site.Host = "https", strings.TrimSuffix(site.Host, ":"+u.Port())
	}
	site.Host = cmp.Or(webHosts[site.Host], site.Host)
	return site, strings.TrimSuffix(strings.Trim(u.Path, "/"), ".git"), nil
}

func providerOf(host string) v1alpha1.ForgeProvider {
	switch first, _, _ := strings.Cut(host, "."); {
	case first == "github" || host == "api.github.com" || strings.HasSuffix(host, ".ghe.com"):
		return v1alpha1.GitHub
	case first == "gitlab":
		return v1alpha1.GitLab
	case first == "gitea" || first == "forgejo" || host == "codeberg.org":
		return v1alpha1.Gitea
	default:
		return ""
	}
}

func apiRoot(provider v1alpha1.ForgeProvider, site *url.URL) string {
	switch {
	case provider == v1alpha1.Gitea:
		return site.JoinPath("api/v1").String()
	case site.Host == "github.com" || strings.HasSuffix(site.Host, ".ghe.com"):
		return "https://api." + site.Host
	default:
		return site.JoinPath("api/v3").String()
	}
}
