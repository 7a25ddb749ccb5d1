package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/nodeseal/nodeseal/source/internal/objects"
	"github.com/nodeseal/nodeseal/source/internal/remote"
	"github.com/nodeseal/nodeseal/source/trust"
)

// The limits of a Store whose Options are zero.
const (
	DefaultMaxBytes = 512 << 20
	DefaultTimeout  = 2 * time.Minute
)

// Options are the limits of a Store.
type Options struct {
	// MaxBytes bounds the history fetched from one URL. A single object may take a quarter of it.
	MaxBytes int64
	// Timeout bounds one fetch together with its verdict.
	Timeout time.Duration
}

// Store keeps a disposable cache per URL. It is safe for concurrent use, and a slow URL holds up no other.
type Store struct {
	dir     string
	options Options

	mu      sync.Mutex
	mirrors map[string]*mirror
}

var cacheName = regexp.MustCompile(`^git-[A-Z2-7]{26}$`)

// NewStore returns an empty store in dir. It deletes the caches that an earlier store left there, and nothing else.
func NewStore(dir string, o Options) (*Store, error) {
	if o.MaxBytes < 0 || o.Timeout < 0 {
		return nil, errors.New("--max-history-size and --git-timeout must not be negative")
	}
	o = Options{MaxBytes: cmp.Or(o.MaxBytes, DefaultMaxBytes), Timeout: cmp.Or(o.Timeout, DefaultTimeout)}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("make the Git cache: %w", err)
	}
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		if cacheName.MatchString(e.Name()) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, e.Name())))
		}
	}
	if err != nil {
		return nil, fmt.Errorf("empty the Git cache: %w", err)
	}
	return &Store{dir: dir, options: o, mirrors: map[string]*mirror{}}, nil
}

// Resolve fetches, judges and takes a snapshot. A refusal is part of the verdict; any error is an *Error.
func (s *Store) Resolve(ctx context.Context, req Request) (*Result, error) {
	if err := cmp.Or(req.validate(), req.CheckCleartext()); err != nil {
		return nil, errorf(ReasonInvalidRequest, "%v", err)
	}
	server, err := remote.New(req.URL, req.Credentials, s.dir)
	if err != nil {
		return nil, errorf(ReasonInvalidRequest, "%v", err)
	}
	asked := time.Now()
	m := s.enter(req.URL)
	defer s.leave(m)
	select {
	case m.turn <- struct{}{}:
		defer func() { <-m.turn }()
	case <-ctx.Done():
		return nil, errorf(ReasonTimeout, "wait for another fetch from %s: %v", server.Host(), ctx.Err())
	}

	view := m.view(req.Credentials)
	// Sources that queued behind a silent server would otherwise each wait out the deadline in turn.
	if view.failure != nil && view.failedAt.After(asked) {
		return nil, view.failure
	}
	limited, cancel := context.WithTimeout(ctx, s.options.Timeout)
	defer cancel()
	result, err := (&poll{mirror: m, view: view, server: server, req: req}).run(limited)
	if err == nil {
		return result, nil
	}
	failure := s.explain(limited, server, err)
	if ctx.Err() != nil {
		failure = errorf(ReasonTimeout, "fetch from %s: %v", server.Host(), ctx.Err())
	} else if view.listing == nil {
		view.failure, view.failedAt = failure, time.Now()
	}
	return nil, failure
}

func (req Request) validate() error {
	ref := req.Ref
	switch {
	case ref != Ref{Branch: ref.Branch} && ref != Ref{Tag: ref.Tag} && ref != Ref{Commit: ref.Commit}:
		return errors.New("ref takes only one of branch, tag and commit")
	case ref.Commit != "" && !objects.IsPrefix(ref.Commit):
		return fmt.Errorf("ref.commit must be a hash of %d to 40 hexadecimal digits", objects.MinPrefix)
	case req.Policy.Mode == trust.ModeTag && ref.Tag == "":
		return errors.New("mode Tag needs ref.tag")
	}
	return req.Policy.Validate()
}

// localAddress is the part of a network error that differs on each attempt.
var localAddress = regexp.MustCompile(`\S+:\d+->`)

func (s *Store) explain(ctx context.Context, server *remote.Remote, err error) *Error {
	var known *Error
	switch {
	case errors.As(err, &known):
		return known
	case errors.Is(err, objects.ErrTooLarge):
		return errorf(ReasonTooLarge, "the history at %s is over the limit of %.4g MiB, or one file is over a quarter of that; --max-history-size raises it",
			server.Host(), float64(s.options.MaxBytes)/(1<<20))
	case ctx.Err() != nil:
		return errorf(ReasonTimeout, "fetch from %s: not done within %v; --git-timeout raises that", server.Host(), s.options.Timeout)
	}
	return errorf(reasonOf(err), "fetch from %s: %.400s", server.Host(), localAddress.ReplaceAllString(err.Error(), ""))
}

func (s *Store) enter(url string) *mirror {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.mirrors[url]
	if m == nil {
		m = newMirror(s.dir, s.options.MaxBytes)
		s.mirrors[url] = m
	}
	m.users++
	return m
}

func (s *Store) leave(m *mirror) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if m.users--; m.users == 0 && m.forgotten {
		m.replace(nil)
	}
}

// Retain forgets every URL but these, and deletes their caches once no fetch or snapshot uses them.
func (s *Store) Retain(urls []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for url, m := range s.mirrors {
		if slices.Contains(urls, url) {
			continue
		}
		delete(s.mirrors, url)
		if m.forgotten = true; m.users == 0 {
			m.replace(nil)
		}
	}
}
