package encryption

import (
	"bytes"
	"context"
	"slices"

	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/programs/staticpods"
)

// NewWriter returns the setup of a plan that changes what the API server encrypts with. Undoing
// that plan must leave the setup's first keys.
func NewWriter(m *draft.Machine, p *draft.Plan) (_ draft.EncryptionSetup, found bool) {
	memory := p.Owned.Encryption
	if memory == nil || memory.Setup == nil || !wellFormed(memory.Setup.Content) {
		return draft.EncryptionSetup{}, false
	}
	s := read(*memory.Setup)
	if len(s.config.writers()) == 0 || Written(m, p) {
		return draft.EncryptionSetup{}, false
	}
	s.Origin = memory.Origins[s.config.writers()[0].id()]
	return s.EncryptionSetup, true
}

// Written reports whether the host's files give the API server the setup of a plan.
func Written(m *draft.Machine, p *draft.Plan) bool {
	memory := p.Owned.Encryption
	onDisk := find(m.Disk(), memory.Manifest, desired.Empty())
	return onDisk != nil && bytes.Equal(onDisk.Content, memory.Setup.Content)
}

// PluginFails reports whether a plan makes a KMS plugin first that the API server says it cannot use.
// Nothing is encrypted with that plugin, and the API server would never be ready beside it.
func PluginFails(ctx context.Context, p *draft.Plan) bool {
	isPlugin := func(k key) bool { return k.provider == "kms" }
	if !slices.ContainsFunc(read(*p.Owned.Encryption.Setup).config.writers(), isPlugin) {
		return false
	}
	return staticpods.FailsCheck(ctx, p, "kms-provider")
}
