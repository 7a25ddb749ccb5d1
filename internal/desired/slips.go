package desired

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// refuseMiscased refuses each ${name} in text that is one of ours in another case. One in capitals
// is left alone, as that is how shells and systemd name theirs.
func (r *kubeletReader) refuseMiscased(at *field.Path, text string) {
	all, _ := pieces(text)
	for _, p := range all {
		if p.Command != "" {
			r.refuseMiscased(at, p.text[len("${EXPR|"):len(p.text)-len("|END}")])
		}
		if p.Name == strings.ToUpper(p.Name) {
			continue
		}
		ours := slices.Concat(NodeFacts, slices.Sorted(maps.Keys(r.variables)))
		i := slices.IndexFunc(ours, func(name string) bool { return strings.EqualFold(name, p.Name) })
		if i >= 0 && !slices.Contains(ours, p.Name) {
			r.refuseNew(at, `%s is no variable, and would stay as written; write ${%s}, or \$\{%s\} if that text is meant`, p.text, ours[i], p.Name)
		}
	}
}

// refuseLostNodeRestriction refuses a list of admission plugins that replaces kubeadm's and says nothing
// of NodeRestriction. That plugin keeps a kubelet from giving its Node the labels that Secrets go by.
func (o *object) refuseLostNodeRestriction(at *field.Path, server *v1alpha1.Component) {
	const enable, disable = "enable-admission-plugins", "disable-admission-plugins"
	if server == nil {
		return
	}
	for _, arg := range server.Args {
		if (arg.Name == enable || arg.Name == disable) && listsPlugin(arg, "NodeRestriction") {
			return
		}
	}
	if i := slices.IndexFunc(server.Args, func(arg v1alpha1.ComponentArg) bool { return arg.Name == enable }); i >= 0 {
		o.refuseNew(at.Child("args").Index(i), "this replaces the node's own list, so any kubelet could claim the control plane's label and Secrets; "+
			"add NodeRestriction to it or, if that is meant, to --%s", disable)
	}
}

func listsPlugin(arg v1alpha1.ComponentArg, plugin string) bool {
	return slices.Contains(strings.Split(strings.Join(argValues(arg), ","), ","), plugin)
}

// FingerprintCommand returns a shell command that prints the sha256 for a certificate's url. It is
// empty for https, where the server is verified and none is needed.
func FingerprintCommand(url string) string {
	quoted := "'" + strings.ReplaceAll(url, "'", `'\''`) + "'"
	switch {
	case url == "" || strings.HasPrefix(url, "https://"):
		return ""
	case strings.HasPrefix(url, "http://"):
		return fmt.Sprintf("curl -fsSL %s | openssl dgst -sha256", quoted)
	}
	const lastOfChain = `awk '/BEGIN CERT/{c=""} {c=c RS $0} END{print c}'`
	return fmt.Sprintf("openssl s_client -showcerts -connect %s </dev/null | %s | openssl x509 -noout -fingerprint -sha256", quoted, lastOfChain)
}
