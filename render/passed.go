package render

import (
	"crypto/sha256"
	"encoding/json"
	"sync"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/nodeseal/nodeseal/render/internal/kinds"
)

// passed holds the hashes of the objects that a process has found valid. A nil one holds none.
type passed struct{ hashes sync.Map }

func (p *passed) validate(kind *kinds.Kind, object map[string]any) (field.ErrorList, error) {
	if p == nil {
		return kind.Validate(object)
	}
	data, err := json.Marshal(object)
	if err != nil {
		return kind.Validate(object)
	}
	hash := sha256.Sum256(data)
	if _, ok := p.hashes.Load(hash); ok {
		return nil, nil
	}
	faults, err := kind.Validate(object)
	if len(faults) == 0 && err == nil {
		p.hashes.Store(hash, true)
	}
	return faults, err
}
