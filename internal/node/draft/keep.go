package draft

import (
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
)

// Forget gives up a path, so that it stays as it is, and the folders that were made for it.
func (d *Draft) Forget(name string) error {
	resolved, err := hostfs.Resolve(d.stat, name, false)
	if err != nil {
		return err
	}
	d.before.Paths, d.before.Attributes = maps.Clone(d.before.Paths), maps.Clone(d.before.Attributes)
	delete(d.before.Attributes, d.follow(name))
	delete(d.before.Paths, resolved)
	for dir := path.Dir(resolved); dir != "/"; dir = path.Dir(dir) {
		if d.madeByUs(dir) {
			delete(d.before.Paths, dir)
		}
	}
	return nil
}

// ForgetKeys makes keys of a shared file part of its original, so that they stay.
func (d *Draft) ForgetKeys(name string, keys []v1alpha1.KeyState) (err error) {
	resolved := d.follow(name)
	shared, owned := d.before.Shared[resolved]
	if !owned || shared.Original.Type != hostfs.File {
		return nil
	}
	if shared.Original.Content, err = shared.Format.Set(shared.Original.Content, keys); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	shared.Keys = slices.DeleteFunc(slices.Clone(shared.Keys), func(k v1alpha1.KeyState) bool {
		return slices.ContainsFunc(keys, func(kept v1alpha1.KeyState) bool { return slices.Equal(kept.Path, k.Path) })
	})
	d.before.Shared = maps.Clone(d.before.Shared)
	d.before.Shared[resolved] = shared
	return nil
}
