package importer

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
)

var (
	// containerd also looks for reg:5000 in the folder reg_5000_.
	portFolder   = regexp.MustCompile(`_([0-9]+)_$`)
	registryName = regexp.MustCompile(`^(_default|localhost|[-A-Za-z0-9]+(\.[-A-Za-z0-9]+)+|[-A-Za-z0-9.]+:[0-9]+|\[[0-9a-fA-F:]+\](:[0-9]+)?)$`)
	endpointURL  = regexp.MustCompile(`^(https?://)?((?:[-A-Za-z0-9.]+|\[[0-9a-fA-F:]+\])(?::[0-9]+)?)(/[-A-Za-z0-9._~/]*)?$`)
)

// registryOf says which registry a hosts.toml is for, or "".
func (c *converter) registryOf(server string) string {
	file, _ := filepath.Abs(c.from)
	folder := portFolder.ReplaceAllString(filepath.Base(filepath.Dir(file)), ":$1")
	switch match := endpointURL.FindStringSubmatch(server); {
	case filepath.Base(file) == "hosts.toml" && registryName.MatchString(folder) && !strings.HasSuffix(folder, ".d"):
		return folder
	case c.Registry != "" || match == nil:
		return c.Registry
	default:
		name := strings.Replace(match[2], "registry-1.docker.io", "docker.io", 1)
		c.warn("it is taken to be for %s, by its server; give --registry if it is not", name)
		return name
	}
}

// folderOnNode returns where nodes have the hosts.toml at hand, which is where its relative paths
// start. The input may be a copy, so only the end of its own path counts.
func (c *converter) folderOnNode(registry string) string {
	file, _ := filepath.Abs(c.from)
	parent, folder := path.Split(filepath.ToSlash(filepath.Dir(file)))
	if portFolder.ReplaceAllString(folder, ":$1") != registry {
		return path.Join(desired.RegistryDir, registry)
	}
	for _, dir := range c.registryDirs {
		if strings.HasSuffix(parent, dir+"/") {
			return path.Join(dir, folder)
		}
	}
	if etc := strings.LastIndex(parent, "/etc/"); etc >= 0 {
		return path.Join(parent[etc:], folder)
	}
	for _, dir := range c.registryDirs {
		if path.Base(dir) == path.Base(parent) {
			return path.Join(dir, folder)
		}
	}
	return path.Join(desired.RegistryDir, folder)
}

func (c *converter) hostsFile(data []byte, tree map[string]any) error {
	server, _ := tree["server"].(string)
	name := c.registryOf(server)
	if name == "" {
		c.leaveOut("the whole file: neither its folder nor a server says which registry it is for; give --registry")
		return nil
	} else if !registryName.MatchString(name) {
		return fmt.Errorf("%q is not a registry's host or host:port", name)
	}
	dir := c.folderOnNode(name)
	hosts := hostsReader{dir: dir}
	config := hosts.read(data, name, server, tree)
	if len(hosts.certificates) > 0 {
		c.leaveOut("the certificate files that it names (%s): add them as files, if the nodes do not have them", strings.Join(hosts.certificates, ", "))
	}
	if hosts.obstacle != "" {
		c.warn("it is carried over as the whole file %s/hosts.toml, since %s; containerd reads it if its config_path is %s", dir, hosts.obstacle, path.Dir(dir))
		file := v1alpha1.File{Path: v1alpha1.HostPath(dir + "/hosts.toml"), Content: new(string(data))}
		if bytes.Contains(data, []byte("header")) {
			file.Mode = "0600" // which also keeps it out of plans
		}
		return c.addSpec(v1alpha1.NodeConfigItemKind, slug("registry-"+name), v1alpha1.NodeConfigItemSpec{Files: []v1alpha1.File{file}})
	}
	for _, url := range hosts.idleSkips {
		c.leaveOut("skip_verify of %s: plain HTTP has no certificate to verify", url)
	}
	return c.addSpec(v1alpha1.ContainerdConfigKind, slug("registry-"+name), v1alpha1.ContainerdConfigSpec{
		Registry: &v1alpha1.ContainerdRegistry{Configs: map[string]v1alpha1.RegistryConfig{name: config}},
	})
}

// A hostsReader turns a hosts.toml into a RegistryConfig.
type hostsReader struct {
	dir string
	// obstacle is the first reason why a RegistryConfig cannot say the same.
	obstacle     string
	certificates []string
	idleSkips    []string
}

func (r *hostsReader) cannot(format string, args ...any) {
	r.obstacle = cmp.Or(r.obstacle, fmt.Sprintf(format, args...))
}

func (r *hostsReader) read(data []byte, name, server string, tree map[string]any) (config v1alpha1.RegistryConfig) {
	tables, _ := tree["host"].(map[string]any)
	delete(tree, "host")
	delete(tree, "server")
	if r.endpoint(cmp.Or(server, name), tree); len(tree) > 0 {
		r.cannot("it has keys for the server itself")
	}
	urls := hostOrder(data)
	if len(urls) != len(tables) || len(urls) == 0 || len(urls) > 17 {
		r.cannot("it does not have from 1 to 17 [host] tables")
	}
	// A RegistryConfig ends with the registry itself, over plain HTTP if that is how it is listed.
	itself := []string{"", name, "https://" + name, "https://" + strings.Replace(name, "docker.io", "registry-1.docker.io", 1)}
	if slices.Contains(urls, "http://"+name) {
		itself = []string{"http://" + name}
	}
	if !slices.Contains(itself, strings.TrimSuffix(server, "/")) {
		r.cannot("its server is not the one that a registry of a ContainerdConfig ends with")
	}
	for i, url := range urls {
		if i > 0 {
			config.Mirrors = append(config.Mirrors, config.RegistryEndpoint)
		}
		table, _ := tables[url].(map[string]any)
		config.RegistryEndpoint = r.endpoint(url, table)
	}
	return config
}

// hostOrder returns the URLs of the [host] tables in the order of the file, which is the order of pulls.
func hostOrder(data []byte) (urls []string) {
	var parser unstable.Parser
	for parser.Reset(data); parser.NextExpression(); {
		var keys []string
		if node := parser.Expression(); node.Kind == unstable.Table {
			for key := node.Key(); key.Next(); {
				keys = append(keys, string(key.Node().Data))
			}
		}
		if len(keys) == 2 && keys[0] == "host" {
			urls = append(urls, keys[1])
		}
	}
	return urls
}

func (r *hostsReader) endpoint(url string, table map[string]any) (e v1alpha1.RegistryEndpoint) {
	match := endpointURL.FindStringSubmatch(url)
	if match == nil && url != "_default" {
		r.cannot("a URL has a form that host does not take")
	} else if match != nil {
		e.Host, e.PlainHTTP = match[2]+match[3], match[1] == "http://"
	}
	tls := v1alpha1.RegistryTLS{}
	for _, key := range slices.Sorted(maps.Keys(table)) {
		value := table[key]
		truth, isBool := value.(bool)
		switch values := flatten(value); {
		case key == "skip_verify" && isBool && truth && e.PlainHTTP:
			r.idleSkips = append(r.idleSkips, url)
		case key == "skip_verify" && isBool:
			e.SkipVerify = truth
		case key == "override_path" && isBool:
			e.OverridePath = truth
		case key == "capabilities" && len(values) > 0 && !slices.Contains(values, "referrers"):
			for _, capability := range values {
				e.Capabilities = append(e.Capabilities, v1alpha1.Capability(strings.ToLower(capability)))
			}
		case key == "header":
			e.Header = headers(value)
		case key == "ca" || key == "client":
			r.readCertificates(&tls, key, value)
		default:
			r.cannot("no field takes its %s", key)
		}
	}
	if tls != (v1alpha1.RegistryTLS{}) {
		if e.TLS = &tls; e.PlainHTTP {
			r.cannot("it has certificates for an http:// host")
		}
	}
	return e
}

func (r *hostsReader) readCertificates(tls *v1alpha1.RegistryTLS, key string, value any) {
	files := slices.DeleteFunc(flatten(value), func(file string) bool { return file == "" })
	for i, file := range files {
		if !path.IsAbs(file) {
			files[i] = path.Join(r.dir, file)
		}
		if !slices.Contains(r.certificates, files[i]) {
			r.certificates = append(r.certificates, files[i])
		}
	}
	switch list, _ := value.([]any); {
	case len(files) == 1 && key == "ca":
		tls.CAFile = files[0]
	case len(files) == 1:
		tls.CertFile = files[0]
	case len(files) == 2 && key == "client" && len(list) == 1: // one pair
		tls.CertFile, tls.KeyFile = files[0], files[1]
	case len(files) > 0:
		r.cannot("a host has more than one %s", key)
	}
}

func headers(value any) map[string][]v1alpha1.HeaderValue {
	table, _ := value.(map[string]any)
	all := map[string][]v1alpha1.HeaderValue{}
	for name, values := range table {
		for _, text := range flatten(values) {
			all[name] = append(all[name], v1alpha1.HeaderValue(text))
		}
	}
	return all
}

// flatten returns a value, or those in a list or in lists of lists, as text.
func flatten(value any) (texts []string) {
	list, ok := value.([]any)
	if !ok {
		return []string{fmt.Sprint(value)}
	}
	for _, item := range list {
		texts = append(texts, flatten(item)...)
	}
	return texts
}
