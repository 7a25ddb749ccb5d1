package importer

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

const filesVariable = "kubeadmConfigFiles"

var (
	// cloud-init reads all of a machine's user data as a Jinja template.
	instanceData = regexp.MustCompile(`\{\{-?\s*(ds\.|v1\.|local_hostname|instance_id)`)
	variable     = regexp.MustCompile(`\$\{[A-Z_][A-Z0-9_]*(:?[-=][^}]*)?\}`)
)

func (c *converter) clusterAPI(kind, name string, spec *yaml.Node) error {
	id := kind + "/" + name
	if strings.HasSuffix(kind, "Template") {
		spec = get(spec, "template", "spec")
	}
	switch strings.TrimSuffix(kind, "Template") {
	case "KubeadmControlPlane":
		return c.kubeadmConfig(id, controlPlaneNodes, get(spec, "kubeadmConfigSpec"))
	case "KubeadmConfig":
		if get(spec, "joinConfiguration", "controlPlane") != nil || get(spec, "initConfiguration") != nil && get(spec, "joinConfiguration") == nil {
			return c.kubeadmConfig(id, controlPlaneNodes, spec)
		}
		return c.kubeadmConfig(id, otherNodes, spec)
	case "Cluster":
		return c.cluster(id, get(spec, "topology"))
	}
	c.leaveOut("%s: only the files of a KubeadmConfig, a KubeadmControlPlane or a Cluster are imported", id)
	return nil
}

func (c *converter) kubeadmConfig(id, selector string, spec *yaml.Node) error {
	c.leaveOutRest(prefixOf(id), spec, "only files are imported", "files")
	return c.files(id, selector, get(spec, "files"))
}

func prefixOf(id string) string { return strings.TrimPrefix(id+": ", ": ") }

func (c *converter) cluster(id string, topology *yaml.Node) error {
	var files *yaml.Node
	for _, v := range items(get(topology, "variables")) {
		if name := text(v, "name"); name == filesVariable {
			files = get(v, "value")
		} else {
			c.leaveOut("%s: the variable %s: only %s is imported", id, name, filesVariable)
		}
	}
	workers := get(topology, "workers")
	for _, part := range slices.Concat([]*yaml.Node{get(topology, "controlPlane")}, items(get(workers, "machineDeployments")), items(get(workers, "machinePools"))) {
		for _, v := range items(get(part, "variables", "overrides")) {
			if text(v, "name") == filesVariable {
				c.leaveOut("%s: the %s of %s, which replace the cluster's: import that list by itself, with --selector for its nodes",
					id, filesVariable, cmp.Or(text(part, "name"), "the control plane"))
			}
		}
	}
	return c.files(id, "", files)
}

// files adds a NodeConfigItem. id is the Kind/name that the list comes from, if it is not bare.
func (c *converter) files(id, selector string, list *yaml.Node) error {
	prefix := prefixOf(id)
	if len(items(list)) == 0 {
		c.leaveOut("%sthere is no list of files", prefix)
	}
	spec := v1alpha1.NodeConfigItemSpec{}
	spec.Selector = selector
	for i, entry := range items(list) {
		path := text(entry, "path")
		at := prefix + cmp.Or(path, fmt.Sprintf("files[%d]", i))
		file, why := fileOf(entry)
		// An earlier entry alone is not what the node has, even if this one is left out.
		if earlier := slices.IndexFunc(spec.Files, func(f v1alpha1.File) bool { return f.Path == file.Path }); earlier >= 0 {
			c.leaveOut("%s: an earlier entry for this path, which a later one changes", at)
			spec.Files = slices.Delete(spec.Files, earlier, earlier+1)
		}
		if why != "" {
			c.leaveOut("%s: %s", at, why)
			continue
		}
		c.leaveOutRest(at+": ", entry, "unknown field", "path", "owner", "permissions", "encoding", "append", "content", "contentFrom", "contentFormat")
		c.warnOfFile(at, file)
		spec.Files = append(spec.Files, file)
	}
	if len(spec.Files) == 0 {
		return nil
	}
	if selector == otherNodes && c.Selector == "" {
		c.warn("%sits files will go to every node outside the control plane; give --selector for fewer", prefix)
	}
	_, name, _ := strings.Cut(id, "/")
	return c.addSpec(v1alpha1.NodeConfigItemKind, cmp.Or(name, "files"), spec)
}

// fileOf returns an entry as one of ours, or why it cannot be one.
func fileOf(entry *yaml.Node) (_ v1alpha1.File, why string) {
	owner, group, _ := strings.Cut(text(entry, "owner"), ":")
	file := v1alpha1.File{
		Path: v1alpha1.HostPath(text(entry, "path")), Mode: v1alpha1.FileMode(strings.Replace(text(entry, "permissions"), "0o", "0", 1)),
		Owner: v1alpha1.Account(owner), Group: v1alpha1.Account(group), Encoding: v1alpha1.Encoding(text(entry, "encoding")),
	}
	var content string
	if n := get(entry, "content"); n != nil && n.Decode(&content) != nil {
		return file, "its content is not text"
	}
	secret := &v1alpha1.SecretKey{Name: text(entry, "contentFrom", "secret", "name"), Key: text(entry, "contentFrom", "secret", "key")}
	fromSecret, template := !isEmpty(get(entry, "contentFrom")), text(entry, "contentFormat") == "Template"
	switch appends := strings.ToLower(text(entry, "append")); {
	case file.Path == "":
		return file, "it has no path"
	case appends != "" && !slices.Contains([]string{"false", "no", "off"}, appends):
		return file, "it appends, and Nodeseal owns whole files; give all of the file, or use a drop-in folder"
	case template && (fromSecret || file.Encoding != "" || strings.Contains(content, "{{")), file.Encoding == "" && instanceData.MatchString(content):
		return file, "it is a template, and a NodeConfigItem's content is literal"
	case strings.Contains(string(file.Path)+secret.Name+secret.Key, "${") || strings.Contains(string(file.Path), "{{"):
		return file, `its path or Secret has a variable; import what "clusterctl generate" prints`
	case fromSecret && (file.Encoding != "" || content != ""):
		return file, "a Secret's value is taken as it is, with no encoding and no content beside it"
	case fromSecret:
		file.From = &v1alpha1.FileSource{Secret: secret}
		return file, ""
	case file.Encoding == "gzip":
		file.Encoding, content = v1alpha1.GzipBase64, base64.StdEncoding.EncodeToString([]byte(content))
	case file.Encoding == "" && (!utf8.ValidString(content) || strings.ContainsFunc(content, isBinary)):
		file.Encoding, content = v1alpha1.Base64, base64.StdEncoding.EncodeToString([]byte(content))
	}
	file.Content = &content
	return file, ""
}

func isBinary(r rune) bool { return !unicode.IsGraphic(r) && !strings.ContainsRune("\t\r\n", r) }

func (c *converter) warnOfFile(at string, file v1alpha1.File) {
	switch {
	case file.From != nil:
		c.warn("%s: copy the Secret %s from the management cluster to the namespace of Nodeseal's controller", at, file.From.Secret.Name)
	case variable.MatchString(*file.Content):
		c.warn("%s: ${...} in its content stays as written, also if it is one of clusterctl's variables", at)
	}
	if strings.Contains(string(file.Path), "/patches/") {
		c.warn("%s: only kubeadm reads a patch, when it next runs; a KubeletConfig or controlplane changes running nodes", at)
	}
}
