package source

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/nodeseal/nodeseal/source/internal/objects"
	"github.com/nodeseal/nodeseal/source/internal/remote"
	"github.com/nodeseal/nodeseal/source/trust"
)

// poll is one Resolve, which has its mirror to itself.
type poll struct {
	mirror *mirror
	view   *view
	server *remote.Remote
	req    Request

	cache   *cache
	fresh   bool            // the cache holds only what this poll fetched, so an empty one would do no better
	session *remote.Session // open and not yet used for a pack, or nil
}

// errCacheFull asks for a fresh cache.
var errCacheFull = errors.New("the cache is full")

// run tries the mirror's cache, and then an empty one if the fault may be the cache's.
// The old one stays until the new one has worked.
func (p *poll) run(ctx context.Context) (*Result, error) {
	defer p.hangUp()
	if p.view.listing == nil || p.req.NotBefore.IsZero() || !p.view.listedAt.After(p.req.NotBefore) {
		if err := p.connect(ctx); err != nil {
			return nil, err
		}
	}
	if p.cache = p.mirror.cache; !p.cache.Damaged() {
		p.fresh = p.cache.Len() == 0
		result, err := p.resolve(ctx)
		if p.fresh || !errors.Is(err, errCacheFull) && !errors.Is(err, objects.ErrDamaged) {
			return result, err
		}
	}
	p.cache, p.fresh = p.mirror.newCache(), true
	result, err := p.resolve(ctx)
	if err != nil {
		_ = p.cache.release()
		return nil, err
	}
	p.mirror.replace(p.cache)
	return result, nil
}

// connect makes sure of an unused session, and takes its listing.
func (p *poll) connect(ctx context.Context) error {
	if p.session != nil {
		return nil
	}
	started := time.Now()
	session, err := p.server.Open(ctx)
	if err != nil {
		*p.view = view{}
		return err
	}
	listing := session.Listing
	p.session, *p.view = session, view{listing: &listing, listedAt: started}
	return nil
}

func (p *poll) hangUp() {
	if p.session != nil {
		_ = p.session.Close()
		p.session = nil
	}
}

// fetch gets what the cache lacks of the objects that choose picks from a listing.
// It picks again after connecting, since a server hands out only what it has just listed.
func (p *poll) fetch(ctx context.Context, choose func(*remote.Listing) []objects.ID) (wanted []objects.ID, err error) {
	if len(p.cache.lacking(choose(p.view.listing))) == 0 {
		return nil, nil
	}
	if err := p.connect(ctx); err != nil {
		return nil, err
	}
	if wanted = p.cache.lacking(choose(p.view.listing)); len(wanted) == 0 {
		return nil, nil
	}
	defer p.hangUp()
	return wanted, p.cache.fetch(ctx, p.session, wanted)
}

// fetchTips is fetch for history that the verdict cannot do without.
func (p *poll) fetchTips(ctx context.Context, choose func(*remote.Listing) []objects.ID) error {
	lacking := p.cache.lacking(choose(p.view.listing))
	switch {
	case len(lacking) == 0:
		return nil
	case !slices.ContainsFunc(lacking, func(id objects.ID) bool { return !p.mirror.oversized[id] }):
		return objects.ErrTooLarge
	case p.cache.Len() >= maxPacks:
		return errCacheFull
	}
	wanted, err := p.fetch(ctx, choose)
	switch {
	case err == nil:
		p.cache.remember(wanted)
	case errors.Is(err, objects.ErrTooLarge) && !p.fresh:
		return errCacheFull
	case errors.Is(err, objects.ErrTooLarge) && len(wanted) == 1 && p.cache.Len() == 0:
		p.mirror.oversized[wanted[0]] = true
	}
	return err
}

func (p *poll) resolve(ctx context.Context) (*Result, error) {
	find := p.findRef
	if p.req.Ref.Commit != "" {
		find = p.findCommit
	}
	name, tip, err := find(ctx)
	if err != nil {
		return nil, err
	}
	q := trust.Question{Graph: p.cache.graph, Tip: tip, Tag: p.req.Ref.Tag, Anchor: p.req.Anchor, Now: p.req.Now, Pulls: p.pulls}
	result, err := answer(ctx, p.req.Policy, q, p.cache.hold)
	if err != nil {
		return nil, err
	}
	result.RefName = name
	return result, nil
}

func (r Ref) fullName(l *remote.Listing) string {
	switch {
	case r.Tag != "":
		return "refs/tags/" + r.Tag
	case r.Branch != "":
		return "refs/heads/" + r.Branch
	}
	return l.Default
}

func (p *poll) findRef(ctx context.Context) (string, objects.ID, error) {
	ref := p.req.Ref
	err := p.fetchTips(ctx, func(l *remote.Listing) []objects.ID {
		if id, ok := l.Refs[ref.fullName(l)]; ok {
			return []objects.ID{id}
		}
		return nil
	})
	if err != nil {
		return "", objects.ID{}, err
	}
	listing := p.view.listing
	name := ref.fullName(listing)
	id, ok := listing.Refs[name]
	switch {
	case ok:
		return cmp.Or(ref.Tag, strings.TrimPrefix(name, "refs/heads/")), id, nil
	case len(listing.Refs) == 0:
		return "", id, errorf(ReasonRefNotFound, "the repository is empty; push a commit")
	case ref.Tag != "":
		return "", id, errorf(ReasonRefNotFound, "the repository has no tag %q", ref.Tag)
	case ref.Branch != "" && listing.Default != "":
		return "", id, errorf(ReasonRefNotFound, "the repository has no branch %q; its default branch is %.100q", ref.Branch, strings.TrimPrefix(listing.Default, "refs/heads/"))
	case ref.Branch != "":
		return "", id, errorf(ReasonRefNotFound, "the repository has no branch %q", ref.Branch)
	}
	return "", id, errorf(ReasonRefNotFound, "the repository has no default branch; set ref.branch")
}

// findCommit looks ever further: in the cache, in the default branch, and in all branches and tags.
func (p *poll) findCommit(ctx context.Context) (string, objects.ID, error) {
	hash := p.req.Ref.Commit
	refs := func(wanted func(l *remote.Listing, name string) bool) func(*remote.Listing) []objects.ID {
		return func(l *remote.Listing) (ids []objects.ID) {
			for name, id := range l.Refs {
				if wanted(l, name) {
					ids = append(ids, id)
				}
			}
			return ids
		}
	}
	for _, choose := range []func(*remote.Listing) []objects.ID{
		func(*remote.Listing) []objects.ID { return nil },
		refs(func(l *remote.Listing, name string) bool {
			return name == l.Default || l.Refs[name] == plumbing.NewHash(hash)
		}),
		refs(func(_ *remote.Listing, name string) bool {
			return strings.HasPrefix(name, "refs/heads/") || strings.HasPrefix(name, "refs/tags/")
		}),
	} {
		if err := p.fetchTips(ctx, choose); err != nil {
			return "", objects.ID{}, err
		}
		switch found, err := p.cache.Commits(hash); {
		case err != nil:
			return "", objects.ID{}, err
		case len(found) == 1:
			return "", found[0], nil
		case len(found) > 1:
			return "", objects.ID{}, errorf(ReasonRefNotFound, "%d commits start with %s; give the full hash", len(found), hash)
		}
	}
	return "", objects.ID{}, errorf(ReasonRefNotFound, "no branch or tag of the repository has the commit %s", hash)
}

// pulls fetches the heads of pull requests. Anyone may open one, so those that do not fit count as absent.
func (p *poll) pulls(ctx context.Context, refs []string) (map[string]objects.ID, error) {
	heads := func(l *remote.Listing) map[string]objects.ID {
		found := pullHeads(l.Refs, refs)
		maps.DeleteFunc(found, func(_ string, id objects.ID) bool { return p.mirror.oversizedPulls[id] })
		return found
	}
	// After a batch that is too large, ever smaller ones single out the culprit.
	for batch := maxPulls; ; {
		choose := func(l *remote.Listing) []objects.ID {
			lacking := p.cache.lacking(slices.Collect(maps.Values(heads(l))))
			plumbing.HashesSort(lacking)
			return lacking[:min(len(lacking), batch)]
		}
		if len(choose(p.view.listing)) == 0 {
			return heads(p.view.listing), nil
		}
		if !p.fresh && p.cache.Len() >= maxPacks {
			return nil, errCacheFull
		}
		switch wanted, err := p.fetch(ctx, choose); {
		case err == nil:
		case !errors.Is(err, objects.ErrTooLarge):
			return nil, err
		case len(wanted) > 1:
			batch = len(wanted) / 2
		case !p.fresh && p.cache.HalfFull():
			return nil, errCacheFull
		default:
			p.mirror.oversizedPulls[wanted[0]], batch = true, maxPulls
		}
	}
}

// maxPulls is how many of the newest pull requests are searched for approvals.
const maxPulls = 1000

var pullRef = regexp.MustCompile(`^refs/(?:pull|merge-requests)/([1-9]\d{0,9})/head$`)

// pullHeads picks the wanted refs or, with nil, the newest pull requests.
func pullHeads(refs map[string]objects.ID, wanted []string) map[string]objects.ID {
	if wanted == nil {
		numbers := map[string]int64{}
		for name := range refs {
			if match := pullRef.FindStringSubmatch(name); match != nil {
				numbers[name], _ = strconv.ParseInt(match[1], 10, 64)
			}
		}
		wanted = slices.SortedFunc(maps.Keys(numbers), func(a, b string) int { return cmp.Or(cmp.Compare(numbers[b], numbers[a]), cmp.Compare(a, b)) })
		wanted = wanted[:min(len(wanted), maxPulls)]
	}
	heads := map[string]objects.ID{}
	for _, name := range wanted {
		if id, ok := refs[name]; ok {
			heads[name] = id
		}
	}
	return heads
}
