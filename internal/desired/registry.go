package desired

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"net/textproto"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

const (
	anyRegistry   = "_default"
	authorization = "Authorization"
)

var headerName = regexp.MustCompile(`^[-A-Za-z0-9_]+$`)

// endpoint is one [host] table of a hosts.toml.
type endpoint struct {
	url, secret  string
	Capabilities []v1alpha1.Capability
	CA           string
	Client       [][]string
	SkipVerify   bool
	OverridePath bool
	Header       map[string][]v1alpha1.HeaderValue
}

func (o *object) readEndpoint(at *field.Path, registry string, in v1alpha1.RegistryEndpoint) endpoint {
	host := cmp.Or(in.Host, registry)
	if host == "docker.io" {
		host = "registry-1.docker.io" // docker.io itself serves no registry API
	}
	e := endpoint{url: "https://" + host, Capabilities: in.Capabilities, OverridePath: in.OverridePath}
	if in.PlainHTTP {
		// Any TLS key would make containerd 2 try https first, so none is written.
		e.url = "http://" + host
		if in.TLS != nil && (in.TLS.CAFile != "" || in.TLS.CertFile != "") {
			o.refuse(at.Child("tls"), "certificates have no use with plainHTTP")
		}
	} else {
		tls := cmp.Or(in.TLS, &v1alpha1.RegistryTLS{})
		e.CA, e.SkipVerify = tls.CAFile, in.SkipVerify || in.Insecure || tls.InsecureSkipVerify
		if tls.CertFile != "" {
			e.Client = [][]string{{tls.CertFile, tls.KeyFile}}
		}
	}

	e.Header = map[string][]v1alpha1.HeaderValue{}
	for _, name := range slices.Sorted(maps.Keys(in.Header)) {
		if !headerName.MatchString(name) {
			o.refuse(at.Child("header"), "%q is not the name of a header", name)
		}
		if values := in.Header[name]; len(values) > 0 {
			name = textproto.CanonicalMIMEHeaderKey(name)
			e.Header[name] = append(e.Header[name], values...)
		}
	}
	switch value := credentials(in.Auth); {
	case e.Header[authorization] != nil || in.Auth == nil:
	case in.Auth.SecretRef != nil && value != "":
		o.refuse(at.Child("auth"), "give secretRef or the credentials themselves, not both")
	case in.Auth.SecretRef != nil:
		e.secret = in.Auth.SecretRef.Name
		e.Header[authorization] = []v1alpha1.HeaderValue{secretHeader(e.secret)}
	case value != "":
		e.Header[authorization] = []v1alpha1.HeaderValue{value}
	}
	return e
}

func credentials(auth *v1alpha1.RegistryAuth) v1alpha1.HeaderValue {
	switch {
	case auth == nil || auth.Auth+auth.Username+auth.IdentityToken+auth.RegistryToken == "":
		return ""
	case strings.Contains(strings.TrimSpace(string(auth.Auth)), " "): // it has its scheme, as base64 has no space
		return auth.Auth
	case auth.Auth != "":
		return "Basic " + auth.Auth
	case auth.Username != "":
		return "Basic " + v1alpha1.HeaderValue(base64.StdEncoding.EncodeToString([]byte(auth.Username+":"+auth.Password)))
	default:
		return "Bearer " + cmp.Or(auth.IdentityToken, auth.RegistryToken)
	}
}

// setRegistry writes a hosts.toml. The text is part of a revision's digest, so it is laid out here
// and not by a library whose next version might lay it out differently.
func (o *object) setRegistry(at *field.Path, name string, endpoints []endpoint) {
	var text strings.Builder
	text.WriteString("# Managed by Nodeseal. Change it in Git.\n")
	// containerd tries "server" last. Its default is https, which a plain registry does not speak.
	if plain := "http://" + name; slices.ContainsFunc(endpoints, func(e endpoint) bool { return e.url == plain }) {
		fmt.Fprintf(&text, "server = %s\n", encode(plain))
	}
	state := v1alpha1.RegistryState{Name: name}
	for i, e := range endpoints {
		if slices.ContainsFunc(endpoints[:i], func(earlier endpoint) bool { return earlier.url == e.url }) {
			o.refuse(at, "%s is listed twice for %s", e.url, name)
		}
		e.write(&text)
		state.Private = state.Private || len(e.Header) > 0
		if secret := (v1alpha1.SecretState{Name: e.secret}); e.secret != "" && !slices.Contains(state.Secrets, secret) {
			state.Secrets = append(state.Secrets, secret)
		}
	}
	state.HostsTOML = text.String()
	o.set(at, v1alpha1.NodeState{Registries: []v1alpha1.RegistryState{state}})
}

// headerLine matches a header as write lays it out: no other line is indented as far.
var headerLine = regexp.MustCompile(`(?m)^    \S+ = .*$`)

func withoutHeaderValues(hostsTOML string) string {
	return headerLine.ReplaceAllStringFunc(hostsTOML, func(line string) string {
		key, value, _ := strings.Cut(line, " = ")
		if secret, ok := strings.CutPrefix(value, `["\tSecret `); ok {
			return key + " = (from Secret " + strings.TrimSuffix(secret, `"]`) + ")"
		}
		return key + " = " + hidden
	})
}

// write relies on JSON's strings and lists being TOML too, given that the schema keeps DEL out.
func (e endpoint) write(text *strings.Builder) {
	fmt.Fprintf(text, "\n[host.%s]\n", encode(e.url))
	key := func(name string, set bool, value any) {
		if set {
			fmt.Fprintf(text, "  %s = %s\n", name, encode(value))
		}
	}
	key("capabilities", len(e.Capabilities) > 0, slices.Compact(slices.Sorted(slices.Values(e.Capabilities))))
	key("ca", e.CA != "", e.CA)
	key("client", e.Client != nil, e.Client)
	key("skip_verify", e.SkipVerify, true)
	key("override_path", e.OverridePath, true)
	if len(e.Header) > 0 {
		fmt.Fprintf(text, "  [host.%s.header]\n", encode(e.url))
	}
	for _, name := range slices.Sorted(maps.Keys(e.Header)) {
		key("  "+name, true, e.Header[name])
	}
}
