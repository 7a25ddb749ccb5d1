//go:build vm

package vm

import (
	"fmt"
	"strings"
	"testing"
)

// rpmRepository hides apt, so that the guest passes for one of Red Hat's, and signs a repository for its architecture.
// Each package has the file /opt/NAME, which holds its version.
const rpmRepository = `
mv /etc/apt /etc/apt.hidden
mkdir -p /etc/yum.repos.d /etc/dnf/vars /srv/rpm/$(uname -m)
echo 9 >/etc/dnf/vars/releasever
for file in /etc/dnf/*plugins/local.conf; do printf '[main]\nenabled=0\n' >$file; done
cd /srv/rpm/$(uname -m)
gpg --batch --quiet --passphrase '' --quick-generate-key packager ed25519 sign never
while read -r name version tags; do
  {
    printf 'Name: %s\nVersion: %s\nRelease: 1.el9\nBuildArch: noarch\n' $name $version
    printf 'Summary: a test\nLicense: MIT\nAutoReqProv: no\n%b\n' "$tags"
    printf '%%description\n%%install\nmkdir %%{buildroot}/opt\necho %s >%%{buildroot}/opt/%s\n%%files\n/opt/*\n' $version $name
  } >/tmp/$name-$version.spec
done <<'END'
app 1 Requires: lib
app 2 Requires: lib >= 2, addon
app 3
addon 1 Conflicts: app < 2
lib 1
lib 2
dated 9 Epoch: 2
dated 1 Epoch: 3
old 1
new 1 Obsoletes: old < 2
END
rpmbuild --quiet -bb --define "_rpmdir $PWD" --define '__spec_install_post %nil' /tmp/*.spec >&2
rpmsign --define '_gpg_name packager' --define '_openpgp_sign gpg' --define '__gpg /usr/bin/gpg' --addsign noarch/*.rpm >&2
createrepo_c --quiet .
gpg --armor --export packager`

func TestDNFInstallsUpgradesLocksAndGoesBack(t *testing.T) {
	g := StartHost(t)
	key := g.Run(rpmRepository)
	item := func(packages string) string {
		const spec = `{repositories: [{name: lab, url: "file:/srv/rpm/$basearch", key: %q}], packages: [%s]}`
		return Item(fmt.Sprintf(spec, key, packages))
	}
	fails := func(packages string, causes ...string) {
		t.Helper()
		out, err := g.TryApply(item(packages))
		for _, cause := range append(causes, "the change was rolled back") {
			if err == nil || !strings.Contains(out, cause) {
				t.Errorf("%q is not in: %s", cause, out)
			}
		}
	}
	const (
		installed = `rpm --query --all --queryformat='%{NAME}-%{EVR}\n' | sed 's/-1.el9//; s/^gpg-pubkey.*/key/' | sort | xargs`
		locked    = `cat /etc/dnf/plugins/versionlock.list /etc/dnf/versionlock.toml | grep -o app | sort -u`
		others    = `{name: lib, version: "1"}, {name: dated, version: "9"}, {name: old, version: "1"}`
		first     = `{name: app, version: "1", setlock: true}, ` + others
		second    = `{name: lib, version: "2"}, {name: dated, version: "3:1"}, {name: old, state: absent}, {name: new}`
	)
	g.WriteFile("/opt/app", "by hand")

	g.Apply(item(first))
	g.Want(installed, "app-1 dated-2:9 key lib-1 old-1")
	g.Want(locked+"; cat /opt/app", "app\n1")

	fails(`{name: app, version: "2", setlock: true}, {name: new}, `+others, "change the version of lib", "remove old")

	g.Apply(item(`{name: app, version: "2", setlock: true}, ` + second))
	g.Want(installed, "addon-1 app-2 dated-3:1 key lib-2 new-1")

	fails(`{name: app, version: "3", setlock: true, adhoccmd: {postinstall: "false"}}, `+second, "the postinstall command of app")
	g.Want(installed+"; "+locked, "addon-1 app-2 dated-3:1 key lib-2 new-1\napp")

	g.Apply(item(first)) // addon is in the way, and came only as a dependency
	g.Want(installed, "app-1 dated-2:9 key lib-1 old-1")

	g.Apply(Item("{}"))
	g.Want(installed+"; "+locked+"; ls /etc/yum.repos.d; cat /opt/app", "by hand")
}
