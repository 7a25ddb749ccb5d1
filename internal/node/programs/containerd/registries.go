package containerd

import (
	"bytes"
	"context"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
)

const hostsFile = "hosts.toml"

func claimRegistries(d *draft.Draft, c Config) error {
	dirs := registryDirs(c.settings)
	// All are looked up first, since one registry's new folder can hide another's files.
	found := map[string]certificates{}
	for _, r := range d.Want.Registries {
		var err error
		if found[r.Name], err = looseCertificates(d, dirs, r); err != nil {
			return err
		}
	}
	for _, r := range d.Want.Registries {
		text, known, err := d.HostsTOML(r)
		if err != nil {
			return err
		} else if !known {
			continue
		}
		if text, err = found[r.Name].addTo(text, r.Name); err != nil {
			return err
		}
		file := draft.File(text)
		if r.Private {
			file.Mode = 0o600
		}
		if err := d.Own(path.Join(registryFolder(d.View, dirs[0], r.Name), hostsFile), file); err != nil {
			return err
		}
	}
	return nil
}

// registryFolder returns name:port, unless the host has name_port_, which containerd reads instead.
func registryFolder(v draft.View, dir, name string) string {
	if colon := strings.LastIndex(name, ":"); colon > 0 {
		if preferred := path.Join(dir, name[:colon]+"_"+name[colon+1:]+"_"); v.Exists(preferred) {
			return preferred
		}
	}
	return path.Join(dir, name)
}

// folderInUse returns the one folder that containerd reads for a registry, or "".
func folderInUse(v draft.View, dirs []string, name string) string {
	for _, dir := range dirs {
		for _, folder := range []string{registryFolder(v, dir, name), path.Join(dir, "_default")} {
			if v.Exists(folder) {
				return folder
			}
		}
	}
	return ""
}

// certificates are paths, as the keys ca and client of a hosts.toml take them.
type certificates struct {
	authorities []string
	clients     [][2]string
}

// looseCertificates returns the files in Docker's layout that containerd uses for a registry as long
// as it has no hosts.toml. One that the wanted state brings for an endpoint is that endpoint's alone.
func looseCertificates(d *draft.Draft, dirs []string, r v1alpha1.RegistryState) (found certificates, _ error) {
	folder := folderInUse(d.View, dirs, r.Name)
	if own, _ := d.ReadFile(path.Join(folder, hostsFile)); folder == "" || len(own) > 0 {
		return found, nil
	}
	names, err := d.List(folder)
	for _, name := range names {
		file := path.Join(folder, name)
		forEndpoint := owned(d, file) && strings.Contains(r.HostsTOML, `"`+file+`"`)
		if e, _ := d.Lstat(file); forEndpoint || e.Type == hostfs.Directory {
			continue
		}
		switch path.Ext(name) {
		case ".crt":
			found.authorities = append(found.authorities, file)
		case ".cert":
			key := strings.TrimSuffix(file, ".cert") + ".key"
			if !d.Exists(key) {
				key = file
			}
			// With a certificate that has no key, such as a CA's, every pull would fail.
			if text, _ := d.ReadFile(file); key != file || bytes.Contains(text, []byte("PRIVATE KEY")) {
				found.clients = append(found.clients, [2]string{file, key})
			}
		}
	}
	return found, err
}

// addTo names the certificates in a hosts.toml, wherever it reaches the registry itself, unless it has its own for that.
func (c certificates) addTo(text []byte, registry string) ([]byte, error) {
	if len(c.authorities)+len(c.clients) == 0 {
		return text, nil
	}
	doc, err := keyfile.TOML.Parse(text)
	if err != nil {
		return nil, err
	}
	var tables [][]string
	if !strings.HasPrefix(doc.Text("server"), "http://") {
		tables = append(tables, nil) // the top is for the server, which is tried last
	}
	for address := range doc.Table("host") {
		if !isItself(address, registry) {
			continue
		}
		tables = append(tables, []string{"host", address})
		own := doc.Table("host", address)
		if own.Get("ca") != nil || own.Get("skip_verify") == true {
			c.authorities = nil
		}
		if own.Get("client") != nil {
			c.clients = nil
		}
	}
	var keys []v1alpha1.KeyState
	for _, table := range tables {
		if len(c.authorities) > 0 {
			keys = append(keys, keyfile.Key(c.authorities, within(table, "ca")...))
		}
		if len(c.clients) > 0 {
			keys = append(keys, keyfile.Key(c.clients, within(table, "client")...))
		}
	}
	// A key at the top would go above the first line, which says who manages the file.
	var heading []byte
	if bytes.HasPrefix(text, []byte("#")) {
		heading = text[:bytes.IndexByte(text, '\n')+1]
	}
	rest, err := keyfile.TOML.Set(text[len(heading):], keys)
	return slices.Concat(heading, rest), err
}

// isItself reports whether an endpoint is the registry's own server, over TLS.
func isItself(address, registry string) bool {
	if registry == "docker.io" {
		registry = "registry-1.docker.io"
	}
	u, err := url.Parse(address)
	return err == nil && u.Scheme == "https" && strings.TrimSuffix(u.Host, ":443") == strings.TrimSuffix(registry, ":443")
}

// oneRegistryDir cuts a config_path down to its first folder, if nothing is lost by that. The
// transfer service, through which containerd pulls from 2.1 on, finds no hosts.toml in a list.
func (e *edit) oneRegistryDir(ctx context.Context, d *draft.Draft) {
	list, dirs := e.planned.Text(desired.ConfigPathKey...), registryDirs(e.planned)
	if len(d.Want.Registries) == 0 || len(dirs) == 1 || keyfile.HasPath(e.keys, desired.ConfigPathKey) {
		return
	}
	// A list that is cut already stays so, since putting it back would cost a restart for nothing.
	now, _ := Read(d.Host)
	isCut := now.settings.Text(desired.ConfigPathKey...) == dirs[0]
	inUse := func(dir string) bool { names, err := d.List(dir); return err != nil || len(names) > 0 }
	inMain := e.files()[0].settings().Text(desired.ConfigPathKey...) == list
	canCut := inMain && !slices.ContainsFunc(dirs[1:], inUse)
	switch {
	case isCut && canCut:
	case pullsLocally(e.planned) || e.olderThan(ctx, d, "2.1"):
		return
	case !canCut:
		d.Warn("containerd's config_path is the list %s, so pulls through its transfer service may use no hosts.toml; set registry.configPath", list)
		return
	}
	e.add(keyfile.Key(dirs[0], desired.ConfigPathKey...))
}

// pullsLocally reports whether CRI does without the transfer service: by choice, or for a key that the service lacks.
func pullsLocally(settings keyfile.Doc) bool {
	images := settings.Table(desired.CRIImagesKey...)
	for _, name := range []string{"use_local_image_pull", "discard_unpacked_layers", "image_pull_with_sync_fs"} {
		if images.Get(name) == true {
			return true
		}
	}
	for _, name := range []string{"mirrors", "configs", "auths"} {
		if len(images.Table("registry", name)) > 0 {
			return true
		}
	}
	const limit, usualLimit = "max_concurrent_downloads", 3
	otherLimit := images.Get(limit) != nil && !images.Has(keyfile.Key(usualLimit, limit))
	return otherLimit || images.Get("disable_snapshot_annotations") == false
}
