package source

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nodeseal/nodeseal/source/internal/history"
	"github.com/nodeseal/nodeseal/source/internal/objects"
	"github.com/nodeseal/nodeseal/source/internal/remote"
)

const (
	// maxPacks is how many fetches a cache takes before a fresh one replaces it. There is no other garbage collection.
	maxPacks = 100
	maxHaves = 256
	// maxViews bounds what changed Secrets leave behind.
	maxViews = 16
)

// mirror is what a Store knows of one URL.
type mirror struct {
	users     int  // guarded by the store's lock
	forgotten bool // likewise

	turn  chan struct{} // holding it guards the rest
	dir   string
	limit int64
	cache *cache
	views map[[sha256.Size]byte]*view
	// oversized and oversizedPulls hold the heads that did not fit, so that polls do not download them again and again.
	oversized, oversizedPulls map[objects.ID]bool
}

// view is what the server last told one set of credentials. The cache serves nobody without one.
type view struct {
	listing  *remote.Listing
	listedAt time.Time
	failure  *Error
	failedAt time.Time
}

func newMirror(dir string, limit int64) *mirror {
	m := &mirror{
		turn: make(chan struct{}, 1), dir: dir, limit: limit, views: map[[sha256.Size]byte]*view{},
		oversized: map[objects.ID]bool{}, oversizedPulls: map[objects.ID]bool{},
	}
	m.cache = m.newCache()
	return m
}

func (m *mirror) view(credentials map[string][]byte) *view {
	var text []byte
	for _, name := range slices.Sorted(maps.Keys(credentials)) {
		text = fmt.Appendf(text, "%q%q", name, credentials[name])
	}
	key := sha256.Sum256(text)
	if m.views[key] == nil {
		if len(m.views) >= maxViews {
			clear(m.views)
		}
		m.views[key] = &view{}
	}
	return m.views[key]
}

func (m *mirror) newCache() *cache {
	packs := objects.NewPacks(filepath.Join(m.dir, "git-"+rand.Text()), m.limit)
	c := &cache{Packs: packs, graph: history.New(packs.DB)}
	c.holders.Store(1)
	return c
}

func (m *mirror) replace(c *cache) {
	_ = m.cache.release() // the next NewStore deletes what could not be deleted now
	m.cache = c
}

// cache is fetched history. It lasts while its mirror or a snapshot holds it.
type cache struct {
	*objects.Packs
	graph   *history.Graph
	tips    []objects.ID // of the branches and tags fetched, newest last
	holders atomic.Int32
}

func (c *cache) hold() func() error {
	c.holders.Add(1)
	return c.release
}

func (c *cache) release() error {
	if c.holders.Add(-1) > 0 {
		return nil
	}
	return c.Delete()
}

func (c *cache) lacking(ids []objects.ID) []objects.ID {
	return slices.DeleteFunc(slices.Clone(ids), c.Has)
}

func (c *cache) fetch(ctx context.Context, session *remote.Session, wants []objects.ID) error {
	if err := c.Add(ctx, func(pack io.Writer) error { return session.Fetch(ctx, wants, c.tips, pack) }); err != nil {
		return err
	}
	if lacking := c.lacking(wants); len(lacking) > 0 {
		return fmt.Errorf("object %s is %w: the server did not send it", lacking[0], objects.ErrDamaged)
	}
	return nil
}

func (c *cache) remember(tips []objects.ID) {
	c.tips = append(c.tips, tips...)
	c.tips = c.tips[max(0, len(c.tips)-maxHaves):]
}
