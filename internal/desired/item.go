package desired

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// DefaultCheckTimeout is how long a check may take to pass unless it says otherwise.
const DefaultCheckTimeout = 30 * time.Second

func (o *object) readItem(spec v1alpha1.NodeConfigItemSpec) {
	for i, f := range spec.Files {
		o.readFile(specPath.Child("files").Index(i), f)
	}
	if spec.Sysctl != nil {
		o.readSysctl(spec.Sysctl.Param)
	}
	if spec.RuntimeCfg != nil {
		o.readRuntime(*spec.RuntimeCfg)
	}
	for i, u := range spec.SystemdUnits {
		o.readUnit(specPath.Child("systemdunits").Index(i), u)
	}
	o.readSoftware(spec.Software)
	o.readSystem(spec.System)
	o.readKubeadm(spec.Kubeadm)
	for i, c := range spec.Checks {
		check := v1alpha1.CheckState{Name: c.Name, HTTP: c.HTTP, Command: c.Command}
		if timeout := c.Timeout.Or(DefaultCheckTimeout); timeout != DefaultCheckTimeout {
			check.Timeout = v1alpha1.Duration(timeout.String())
		}
		o.set(specPath.Child("checks").Index(i), v1alpha1.NodeState{Checks: []v1alpha1.CheckState{check}})
	}
}

func (o *object) readFile(at *field.Path, f v1alpha1.File) {
	state := v1alpha1.FileState{Path: path.Clean(string(f.Path)), OnChange: canonicalOnChange(f.OnChange), Keep: f.OnRemove == v1alpha1.KeepOnRemove}
	for _, own := range []string{"/proc", "/sys", "/dev", StateDir} {
		if state.Path == "/" || state.Path == own || strings.HasPrefix(state.Path, own+"/") {
			o.refuse(at.Child("path"), "%s cannot be managed as a file", state.Path)
			return
		}
	}
	if f.Exist != nil && !*f.Exist {
		state.Kind = v1alpha1.FileAbsent
		o.setFile(at, state, givenBy(f))
		return
	}

	state.Owner, state.Group = string(f.Owner), string(f.Group)
	if f.Mode != "" {
		state.Mode = fmt.Sprintf("%04s", strings.TrimLeft(string(f.Mode), "0"))
	}
	switch {
	case f.From != nil && f.From.File != "":
		o.refuse(at.Child("from"), "is read when a repository is rendered, so it cannot stand in the cluster")
	case f.Type == v1alpha1.Directory:
		state.Kind = v1alpha1.FileDirectory
	case f.Type == v1alpha1.Symlink:
		state.Kind, state.Target = v1alpha1.FileSymlink, f.Target
	case f.Content == nil && f.From == nil:
		state.Kind = v1alpha1.FileAttributes
	case strings.HasSuffix(string(f.Path), "/"):
		o.refuse(at.Child("path"), "%s ends in / but has content", f.Path)
	case f.From != nil && f.From.Secret != nil:
		state.Kind, state.Mode = v1alpha1.FileContent, cmp.Or(state.Mode, "0600")
		state.Secret = &v1alpha1.SecretState{Name: f.From.Secret.Name, Key: f.From.Secret.Key, SHA256: f.From.SHA256}
	case f.From != nil:
		state.Kind, state.URL, state.SHA256 = v1alpha1.FileContent, f.From.URL, f.From.SHA256
	default:
		content, err := decode(*f.Content, f.Encoding)
		if err != nil {
			o.refuse(at.Child("content"), "%v", err)
		}
		state.Kind, state.Content = v1alpha1.FileContent, content
	}
	o.setFile(at, state, givenBy(f))
}

func (o *object) setFile(at *field.Path, state v1alpha1.FileState, given fileGiven) {
	o.set(at, v1alpha1.NodeState{Files: []v1alpha1.FileState{state}})
	entry := &o.settings[o.seen[Setting{fileArea, state.Path}].index]
	entry.given = entry.given.with(given)
}

func decode(content string, encoding v1alpha1.Encoding) ([]byte, error) {
	data := []byte(content)
	if encoding != "" {
		var err error
		// YAML folds long lines with spaces.
		if data, err = base64.StdEncoding.DecodeString(strings.Join(strings.Fields(content), "")); err != nil {
			return nil, fmt.Errorf("decode base64: %w", err)
		}
	}
	if encoding == v1alpha1.GzipBase64 {
		r, err := gzip.NewReader(bytes.NewReader(data))
		if err == nil {
			data, err = io.ReadAll(io.LimitReader(r, MaxSize+1))
		}
		if err != nil {
			return nil, fmt.Errorf("decompress: %w", err)
		}
	}
	if len(data) > MaxSize {
		return nil, errTooLarge
	}
	return data, nil
}

// Components are the static pods of a control plane. Among an OnChange's restarts they alone have no suffix.
var Components = []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"}

func canonicalOnChange(c *v1alpha1.OnChange) *v1alpha1.OnChange {
	if c == nil || len(c.Restart)+len(c.Reload) == 0 && c.Command == "" && !c.Drain && !c.Reboot {
		return nil
	}
	sorted := func(names []v1alpha1.UnitName, bare ...string) (units []v1alpha1.UnitName) {
		for _, name := range names {
			if !slices.Contains(bare, string(name)) {
				name = v1alpha1.UnitName(withSuffix(name))
			}
			units = append(units, name)
		}
		slices.Sort(units)
		return slices.Compact(units)
	}
	return &v1alpha1.OnChange{
		Restart: sorted(c.Restart, Components...), Reload: sorted(c.Reload), Command: c.Command,
		Drain: c.Drain && !c.Reboot, Reboot: c.Reboot,
	}
}

// withSuffix completes a unit's name as systemctl does.
func withSuffix(name v1alpha1.UnitName) string {
	switch path.Ext(string(name)) {
	case ".service", ".socket", ".device", ".mount", ".automount", ".swap", ".target", ".path", ".timer", ".slice", ".scope":
		return string(name)
	default:
		return string(name) + ".service"
	}
}

func (o *object) readUnit(at *field.Path, u v1alpha1.SystemdUnit) {
	name := withSuffix(u.Name)
	o.set(at, v1alpha1.NodeState{Units: []v1alpha1.UnitState{{Name: name, Active: u.Active, Enabled: u.Enabled, Masked: u.Masked}}})
	if u.Content != "" {
		o.readFile(at, v1alpha1.File{Path: v1alpha1.HostPath(path.Join(UnitDir, name)), Content: &u.Content})
	}
	for i, d := range u.DropIns {
		file := path.Join(UnitDir, name+".d", strings.TrimSuffix(d.Name, ".conf")+".conf")
		o.readFile(at.Child("dropins").Index(i), v1alpha1.File{Path: v1alpha1.HostPath(file), Content: &d.Content})
	}
}
