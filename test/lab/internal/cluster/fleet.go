//go:build linux

package cluster

import (
	"context"
	"net/http"
	"os/exec"

	"github.com/nodeseal/nodeseal/internal/cli/demo/gitserver"
	"github.com/nodeseal/nodeseal/test/internal/rig"
)

// Files of the fleet repository, in the lab's folder.
const (
	FleetRemote    = "git/fleet.git"   // what the hub serves; push to it by path
	FleetClone     = "fleet"           // a clone in which every commit is signed
	SigningKey     = "signing-key"     // the private SSH key of the one trusted signer
	AllowedSigners = "allowed-signers" // its public key, for git verify-commit
	gitPort        = "8000"
)

// groups is a file of the first commit. Scenarios that want a soak or a canary overwrite it.
const groups = `apiVersion: nodeseal.io/v1alpha1
kind: ApplyGroup
metadata:
  name: control-plane
spec:
  order: 0
  maxUnavailable: 1
  canary: 0
  soak: 0s
---
apiVersion: nodeseal.io/v1alpha1
kind: ApplyGroup
metadata:
  name: workers
spec:
  order: 100
  maxUnavailable: 1
  canary: 0
  soak: 0s
`

// nothing says that an overlay with no settings is meant.
const nothing = "{apiVersion: nodeseal.io/v1alpha1, kind: NodeConfigItem, metadata: {name: nothing}, spec: {}}\n"

const createFleet = `
ssh-keygen -q -t ed25519 -N '' -C lab -f ` + SigningKey + `
echo "lab@example.com $(cat ` + SigningKey + `.pub)" >` + AllowedSigners + `
git init -q --bare -b main ` + FleetRemote + `
git -C ` + FleetRemote + ` config uploadpack.allowAnySHA1InWant true
cd ` + FleetClone + `
git init -q -b main
git config user.name lab
git config user.email lab@example.com
git config gpg.format ssh
git config commit.gpgSign true
git config user.signingKey "$OLDPWD/` + SigningKey + `"
git remote add origin "$OLDPWD/` + FleetRemote + `"
git add .
git commit -q -m 'Roll out with no soak'
git push -q -u origin main
`

// serveFleet makes the fleet repository and serves it in the hub.
func (c *Cluster) serveFleet(ctx context.Context) error {
	if err := rig.WriteFile(c.Path(FleetClone, "groups.yaml"), []byte(groups)); err != nil {
		return err
	}
	if err := rig.WriteFile(c.Path(FleetClone, "nothing.yaml"), []byte(nothing)); err != nil {
		return err
	}
	create := exec.CommandContext(ctx, "sh", "-ec", createFleet)
	create.Dir = c.dir
	create.Env = []string{"PATH=/usr/local/bin:/usr/bin:/bin", "GIT_CONFIG_NOSYSTEM=1"}
	if _, err := rig.Output(create); err != nil {
		return err
	}
	handler, err := gitserver.Handler(c.Path("git"))
	if err != nil {
		return err
	}
	listener, err := c.Listen(gitPort)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: handler}
	go server.Serve(listener) //nolint:errcheck // it ends with Close
	c.cleanups = append(c.cleanups, server.Close)
	return nil
}
