package render

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/render/internal/overlay"
	"github.com/nodeseal/nodeseal/render/internal/tree"
)

// inlineFiles replaces each from.file with the file's bytes.
func (c *compiler) inlineFiles(o *overlay.Object, object v1alpha1.Object) field.ErrorList {
	item, ok := object.(*v1alpha1.NodeConfigItem)
	if !ok {
		return nil
	}
	var errs field.ErrorList
	for i := range item.Spec.Files {
		file := &item.Spec.Files[i]
		if file.From != nil && file.From.File != "" {
			at := field.NewPath("spec", "files").Index(i).Child("from")
			data, err := c.read(file.From, at)
			if err != nil {
				errs = append(errs, err)
				continue
			}
			if cause := placeholder(data); cause != "" {
				c.refusals = append(c.refusals, o.Problem(at.Child("file").String(), path.Clean(file.From.File)+" "+cause))
			}
			file.From, file.Content = nil, new(string(data))
		}
		if file.Content != nil && file.Encoding == "" && !isText(*file.Content) {
			file.Encoding, file.Content = v1alpha1.Base64, new(base64.StdEncoding.EncodeToString([]byte(*file.Content)))
		}
	}
	return errs
}

func (c *compiler) read(from *v1alpha1.FileSource, at *field.Path) ([]byte, *field.Error) {
	refuse := func(name, format string, args ...any) ([]byte, *field.Error) {
		return nil, field.Invalid(at.Child(name), nil, fmt.Sprintf(format, args...))
	}
	name := path.Clean(from.File)
	if path.IsAbs(name) || name == ".." || strings.HasPrefix(name, "../") {
		return refuse("file", "must be a path from the root of the repository, with no / or .. in front")
	}
	entry, known := c.files[name]
	if !known {
		entry = c.ask(tree.Request{Path: name})
		c.files[name] = entry
	}
	switch {
	case entry.Refusal != "":
		return refuse("file", "%s", entry.Refusal)
	case entry.Missing:
		c.noFile = true
		return refuse("file", "%s does not exist; the path starts at the root of the repository", name)
	case entry.Dir:
		return refuse("file", "%s is a folder", name)
	}
	if from.SHA256 != "" {
		if sum := fmt.Sprintf("%x", sha256.Sum256(entry.Data)); sum != from.SHA256 {
			if cause := placeholder(entry.Data); cause != "" {
				return refuse("file", "%s %s", name, cause)
			}
			return refuse("sha256", "%s has the SHA-256 %s", name, sum)
		}
	}
	return entry.Data, nil
}

func isText(content string) bool {
	return utf8.ValidString(content) && !strings.ContainsFunc(content, isUnsendable)
}

// isUnsendable reports whether an apply would fail on r or change it. The API server reads its JSON
// as YAML, which refuses or folds some characters that JSON leaves unescaped.
func isUnsendable(r rune) bool { return r >= 0x7f && r <= 0x9f || r == 0xfffe || r == 0xffff }

// unsendable finds such characters in a JSON value.
func unsendable(value any, at *field.Path) (errs field.ErrorList) {
	switch v := value.(type) {
	case map[string]any:
		for key, item := range v {
			errs = slices.Concat(errs, unsendable(key, at.Child(key)), unsendable(item, at.Child(key)))
		}
	case []any:
		for i, item := range v {
			errs = append(errs, unsendable(item, at.Index(i))...)
		}
	case string:
		if i := strings.IndexFunc(v, isUnsendable); i >= 0 {
			r, _ := utf8.DecodeRuneInString(v[i:])
			errs = append(errs, field.Invalid(at, nil, fmt.Sprintf("holds %U, a control character that the API server cannot take", r)))
		}
	}
	return errs
}
