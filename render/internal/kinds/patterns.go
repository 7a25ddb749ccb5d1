package kinds

import "strings"

// inWords puts a sentence in the place of the API server's complaint about a pattern.
func inWords(complaint string) string {
	pattern, _ := strings.CutPrefix(complaint, "should match ")
	for _, r := range rules {
		if pattern == "'"+r.pattern+"'" {
			return r.sentence
		}
	}
	return complaint
}

// rules has a sentence for each pattern of the kinds that come from Git.
var rules = []struct{ pattern, sentence string }{
	{`^\s*([-0-9A-Za-z*?,/#]+\s+){4}[-0-9A-Za-z*?,/#]+\s*$`, `must be a cron line of five fields, such as "0 2 * * SAT"`},
	{`^[A-Za-z][-A-Za-z0-9_+/]*$`, "must be the name of a time zone, such as Europe/Berlin or UTC"},
	{`^[-A-Za-z0-9_./=!<>(),\s]*$`, `must be a label selector, such as "pool=gpu,zone in (a,b)"`},
	{
		`^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$`,
		`must be a label's value: letters and digits, with "-", "_" or "." only between them`,
	},
	{`^/[^\x00-\x1f\x7f]+$`, "must be an absolute path with no control character, such as /etc/motd"},
	{`^0?[0-7]{3,4}$`, `must be three or four octal digits, such as "0644"`},
	{`^(0|([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$`, "must be a time in ms, s, m or h, such as 90s or 1h30m"},
	{`^[A-Za-z0-9_/][-A-Za-z0-9_./+]*$`, "must be the name or path of one program, with no arguments, such as /bin/bash"},
	{
		`^(infinity|([0-9]+(\.[0-9]+)? ?(us|ms|s|sec|seconds?|m|min|minutes?|h|hr|hours?|d|days?)? ?)+)$`,
		`must be a time as systemd writes it, such as 5s, "1min 30s" or infinity`,
	},
	{`^[-A-Za-z0-9_.:]+\.slice$`, "must be the name of a slice, such as runtime.slice"},
	{`^[A-Za-z0-9\[][-A-Za-z0-9_.:/@\[\]]*$`, "must be the name of an image, such as registry.k8s.io/pause:3.10"},
	{`^[A-Za-z0-9][-A-Za-z0-9_.]*$`, `must start with a letter or digit, and hold only those, "-", "_" and "."`},
	{`^([-A-Za-z0-9.]*|\[[0-9a-fA-F:]+\]):[0-9]{1,5}$`, "must be an address with its port, such as 127.0.0.1:1338"},
	{`^[^\x00-\x1f\x7f]*$`, "must be one line, with no tab or other control character"},
	{`^[^\x00-\x1f\x7f]+$`, "must be one line that is not empty, with no tab or other control character"},
	{
		`^([A-Za-z0-9]([-A-Za-z0-9.]*[A-Za-z0-9])?|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?(/[-A-Za-z0-9._~/]*)?$`,
		"must be a host with no scheme, and may have a port and a path, such as mirror.example.com:5000/v2",
	},
	{`^[a-z0-9][-a-z0-9]*$`, "must be a flag's name in lower case with no dashes before it, such as audit-log-path"},
	{`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`, `must be lower-case letters and digits, with "-" only between them`},
	{`^[^-\x00][^\x00]*$`, `must be a command that does not start with "-" and holds no NUL character`},
	{`^[/$][^\x00]*$`, "must be an absolute path, or start with a reference such as ${NAME}"},
	{`^[A-Za-z0-9_][-A-Za-z0-9_.]*(:[A-Za-z0-9_][-A-Za-z0-9_.]*)?$`, "must be a user, or a user and a group, such as root:adm"},
	{
		`^[A-Za-z0-9_][-A-Za-z0-9_.]*$`,
		`must hold only letters, digits, "_", "-" and ".", and start with neither of the last two`,
	},
	{`^https?://[^\x00-\x20\x7f/@]+(/[^\x00-\x20\x7f]*)?$`, "must be an http or https URL with no space, user or password"},
	{`^[0-9a-f]{64}$`, "must be 64 hexadecimal digits in lower case, as sha256sum prints them"},
	{
		`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`,
		`must be a Secret's name: lower-case letters and digits, with "-" or "." only between them`,
	},
	{`^[-._a-zA-Z0-9]+$`, `must be a key of a Secret: letters, digits, "-", "_" and "."`},
	{`^[A-Za-z0-9_][-A-Za-z0-9_.:@\\]*$`, "must be the name of one systemd unit, such as chrony.service"},
	{`^[^\x00-\x08\x0a-\x1f\x7f]*$`, "must be one line, with no control character but tabs"},
	{
		`^(_default|([A-Za-z0-9]([-A-Za-z0-9.]*[A-Za-z0-9])?|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?)$`,
		"must be _default, or a registry's host with no scheme or path, such as docker.io or localhost:5000",
	},
	{
		`^https?://([A-Za-z0-9]([-A-Za-z0-9.]*[A-Za-z0-9])?|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?(/[-A-Za-z0-9._~/]*)?$`,
		"must be an http or https URL with no password or query, such as https://mirror.example.com:5000",
	},
	{`^https?://\S+$`, "must be an http or https URL with no space"},
	{`^[^\x00]*$`, "must hold no NUL character"},
	{
		`^(https?://[-A-Za-z0-9._:$\[\]]+|file:)(/([-A-Za-z0-9._~:/@+=%$]|\$\(ARCH\)|\$\{[a-z0-9_]+\})*)?$`,
		"must be an http, https or file URL with no space, password or query; $(ARCH) and $basearch may be in it",
	},
	{
		`^([A-Za-z0-9./]|\$\(ARCH\))([-A-Za-z0-9_.+~:/]|\$\(ARCH\))*$`,
		"must be one suite, folder or component, such as bookworm, $(ARCH)/ or main",
	},
	{
		`^[A-Za-z0-9]([-A-Za-z0-9_.+]*[A-Za-z0-9_+])?$`,
		"must be the name of one package, with no version, architecture or wildcard",
	},
	{
		`^[A-Za-z0-9]([-A-Za-z0-9_.+~^:]*[A-Za-z0-9_+~])?$`,
		"must be one version, with no range or wildcard, such as 1.34.3 or 2:1.34.3-1.1",
	},
	{
		`^(https?://[-A-Za-z0-9._:\[\]]+(/[!-~]*)?|([A-Za-z0-9][-A-Za-z0-9.]*|\[[0-9a-fA-F:]+\]):[0-9]{1,5})$`,
		"must be an http or https URL with no password, or a host with its port, such as pki.example.com:443",
	},
	{
		`^([0-9a-fA-F]{64}|([0-9a-fA-F]{2}:){31}[0-9a-fA-F]{2})$`,
		"must be 64 hexadecimal digits, which may be in pairs with colons between them",
	},
	{`^[A-Za-z_][-A-Za-z0-9_.]*$`, `must start with a letter or "_", and hold only those, digits, "-" and "."`},
	{`^/[^\x00-\x20\x7f:]*$`, "must be an absolute path with no space, colon or control character"},
	{`^[A-Za-z0-9_][-A-Za-z0-9_]*$`, "must be the name of one module, with no .ko, such as br_netfilter"},
	{
		`^ *[A-Za-z0-9_][-A-Za-z0-9_.]*(=[-A-Za-z0-9_.,:/=@+%]*)?( +[A-Za-z0-9_][-A-Za-z0-9_.]*(=[-A-Za-z0-9_.,:/=@+%]*)?)* *$`,
		`must be words of the form name or name=value, with no quotes, such as "hashsize=65536 acct=1"`,
	},
	{
		`^[A-Za-z0-9_][-A-Za-z0-9_.]*(=[-A-Za-z0-9_.,:/=@+%^!]*)?$`,
		"must be one argument of the form name or name=value, with no space or quote, such as iommu=pt",
	},
	{
		`^[A-Za-z][-A-Za-z0-9_+]*(/[A-Za-z0-9][-A-Za-z0-9_+]*)*$`,
		"must be the name of a time zone, such as Europe/Berlin or UTC",
	},
	{
		`^([A-Za-z0-9][-A-Za-z0-9_.]*|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]+)$`,
		"must be a host's name or address, with no port or option, such as time.example.com",
	},
}
