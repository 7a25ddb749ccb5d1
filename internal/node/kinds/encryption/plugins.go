package encryption

import (
	"context"
	"fmt"
	"net"
	"path"
	"time"

	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
)

const pluginTopic = "KMS plugin"

// expectPlugins has the sockets of KMS plugins probed. A plugin is a key too, and only a static pod
// that serves one can be told and kept.
func expectPlugins(d *draft.Draft, memory *draft.Encryption) {
	if d.Plan().Empty() {
		return
	}
	s := read(*memory.Setup)
	for _, socket := range s.config.sockets() {
		if name := desired.OnHost(s.Volumes, socket); name != "" {
			d.Expect(pluginTopic, name, "")
		}
	}
}

func probes(m *draft.Machine, t draft.Trial) (all []draft.Probe) {
	for _, e := range t.Plan.Expected(pluginTopic) {
		all = append(all, draft.Probe{Name: "KMS plugin " + e.Name, Steady: 5 * time.Second, Check: func(ctx context.Context) error {
			if err := dial(ctx, m, e.Name); err != nil {
				return fmt.Errorf("no KMS plugin answers at %s, and stored objects may need it: %w", e.Name, err)
			}
			return nil
		}})
	}
	return all
}

func dial(ctx context.Context, m *draft.Machine, socket string) error {
	resolved, err := m.FS.Resolve(socket)
	if err != nil {
		return err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", path.Join(m.FS.Dir(), resolved))
	if err != nil {
		return err
	}
	return conn.Close()
}
