package importer

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
)

const (
	controlPlaneNodes = v1alpha1.ApplyGroupLabel + "=" + v1alpha1.ControlPlaneGroup
	otherNodes        = v1alpha1.ApplyGroupLabel + "!=" + v1alpha1.ControlPlaneGroup
	maxName           = 200 // so that the file's name fits too
)

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

// addSpec adds an object whose spec is one of the API's types.
func (c *converter) addSpec(kind, name string, spec any) error {
	data, err := json.Marshal(spec)
	if err != nil {
		return err
	}
	docs, err := parseYAML(data)
	if err != nil {
		return err
	}
	return c.addNew(kind, name, docs[0])
}

func (c *converter) addNew(kind, name string, spec *yaml.Node) error {
	doc := newMap()
	put(doc, "apiVersion", scalar(""))
	put(doc, "kind", scalar(kind))
	put(child(doc, "metadata"), "name", scalar(name))
	put(doc, "spec", spec)
	return c.add(doc)
}

func slug(name string) string {
	name = notInNames.ReplaceAllString(strings.ToLower(name), "-")
	return strings.Trim(name[:min(len(name), maxName)], "-")
}

// add adds an object of one of our kinds, under a name that no other has.
func (c *converter) add(doc *yaml.Node) error {
	kind, wanted := text(doc, "kind"), text(doc, "metadata", "name")
	name := wanted
	fileName := func() string { return slug(kind+"-"+name) + ".yaml" }
	for n := 2; slices.ContainsFunc(c.Files, func(f File) bool { return f.Name == fileName() }); n++ {
		name = fmt.Sprintf("%.100s-%d", wanted, n)
	}
	if name != wanted {
		c.warn("%s/%s is named %s here, since the name is taken", kind, wanted, name)
		put(get(doc, "metadata"), "name", scalar(name))
	}
	put(doc, "apiVersion", scalar(v1alpha1.GroupVersion.String()))
	if c.Selector != "" {
		put(child(doc, "spec"), "selector", scalar(strings.Trim(text(doc, "spec", "selector")+","+c.Selector, ",")))
	}
	warned := len(c.Warnings)
	c.warnOfCredentials(kind+"/"+name, "spec", get(doc, "spec"))
	private := len(c.Warnings) > warned
	manifest, err := encode(doc)
	c.Files = append(c.Files, File{Name: fileName(), Object: kind + "/" + name, From: c.from, Text: manifest, private: private})
	return err
}

// encode writes block style, and what came from JSON without its quotes.
func encode(doc *yaml.Node) (string, error) {
	var want, got any
	if err := doc.Decode(&want); err != nil {
		return "", err
	}
	visit(doc, func(n *yaml.Node) {
		if n.Kind != yaml.ScalarNode || n.Style == yaml.DoubleQuotedStyle && !oldBoolean.MatchString(n.Value) {
			n.Style = 0
		}
	})
	write := func() (string, error) {
		var out strings.Builder
		encoder := yaml.NewEncoder(&out)
		encoder.SetIndent(2)
		err := encoder.Encode(doc)
		return out.String(), err
	}
	if out, err := write(); err == nil && yaml.Unmarshal([]byte(out), &got) == nil && reflect.DeepEqual(want, got) {
		return out, nil
	}
	// The encoder's block scalars lose some leading blanks.
	visit(doc, func(n *yaml.Node) {
		if strings.Contains(n.Value, "\n") {
			n.Style = yaml.DoubleQuotedStyle
		}
	})
	return write()
}

var (
	oldBoolean     = regexp.MustCompile(`^(?i:y|n|yes|no|on|off)$`)
	credentialKey  = regexp.MustCompile(`^(?i:license|password|auth|identityToken|registryToken)$`)
	credentialText = regexp.MustCompile(`(?i)PRIVATE KEY-----|://[^\s/:@]+:[^\s/@]+@|\b(Basic|Bearer) [-\w+/=.]{8,}|` +
		`(passw(or)?d|secret|token|\bauth|key-data|api_?key|access_?key)["']?[ \t]*[:=][ \t]*["']?[^\s"'{]`)
)

// warnOfCredentials names the fields that seem to hold one, and never shows it.
func (c *converter) warnOfCredentials(object, field string, n *yaml.Node) {
	for i, item := range items(n) {
		c.warnOfCredentials(object, fmt.Sprintf("%s[%d]", field, i), item)
	}
	found := n != nil && n.Kind == yaml.ScalarNode && credentialText.MatchString(n.Value)
	for key, value := range fields(n) {
		named := value.Kind == yaml.ScalarNode && credentialKey.MatchString(key) || strings.HasSuffix(field, ".header") && strings.EqualFold(key, "authorization")
		if encoded := key == "content" && text(n, "encoding") != ""; named && !isEmpty(value) || encoded && credentialText.Match(decoded(value.Value)) {
			c.warnOfCredential(object, field+"."+key)
		} else {
			c.warnOfCredentials(object, field+"."+key, value)
		}
	}
	if found {
		c.warnOfCredential(object, field)
	}
}

func (c *converter) warnOfCredential(object, field string) {
	c.warn("%s: %s seems to hold a credential, which would land in Git; put it in a Secret, for auth.secretRef or from.secret", object, field)
}

// decoded returns what it can of encoded content. The render reports what is wrong with it.
func decoded(content string) []byte {
	data, _ := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(content), ""))
	if r, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
		data, _ = io.ReadAll(io.LimitReader(r, desired.MaxSize))
	}
	return data
}
