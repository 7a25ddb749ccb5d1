package e2e

import (
	"errors"
	"os"
	"sort"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/render"
)

func TestAnObjectThatEtcdCannotHoldFreezesNoNode(t *testing.T) {
	f := newFleet(t)
	f.addHosts("w1")
	f.motd("one")
	f.rollOut()

	f.motd("two")
	f.repo.Write("a", strings.Repeat("x", 900<<10))
	f.repo.Write("b", strings.Repeat("x", 900<<10))
	f.item("large", "selector: pool=none, files: [{path: /a, from: {file: a}}, {path: /b, from: {file: b}}]")
	f.await(ready, "InvalidConfiguration", f.push()[:7], "NodeConfigItem/large", "1.5 MiB")

	// A render refuses only what is certain to be too large, so the largest that it lets through is left to etcd.
	var builder render.Builder
	defer builder.Close()
	tooMuch := sort.Search(900<<10, func(size int) bool {
		f.repo.Write("b", strings.Repeat("x", size))
		_, err := builder.Build(t.Context(), os.DirFS(f.repo.Dir), "fleet")
		return errors.Is(err, render.ErrInvalid)
	})
	f.repo.Write("b", strings.Repeat("x", tooMuch-1))
	f.await(ready, "ApplyFailed", f.push()[:7], "NodeConfigItem/large", "too large")
	f.eventually("the half of the commit that was written is taken back", func() bool {
		return get[v1alpha1.NodeConfigItem](f, "motd").Generation == 3
	})
	f.await(rolledOut, "RolledOut")
	f.addHosts("w2")
	f.awaitMOTD("one", "w1", "w2")
	if got := get[v1alpha1.NodeConfigItem](f, "motd").Generation; got != 3 {
		t.Errorf("the item is at generation %d, so the commit was tried again", got)
	}
}
