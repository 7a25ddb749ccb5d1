package draft

import (
	"fmt"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
)

// RestoreKeys gives keys of a file the values that the host would have without Nodeseal, where another
// program has written ours into it. It owns nothing: whoever claims the keys takes these for the originals.
func (d *Draft) RestoreKeys(name string, format keyfile.Format, originals []v1alpha1.KeyState) error {
	resolved := d.follow(name)
	if len(originals) == 0 || d.claimed[resolved] {
		return nil
	}
	e, err := d.read(resolved)
	if err != nil {
		return err
	}
	if e.Content, err = format.Set(e.Content, originals); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	d.over[resolved] = e
	return nil
}
