// Package remote is a client of git-upload-pack over smart HTTP and SSH.
//
// It uses go-git's codecs but not its transports, whose SSH handshake ignores deadlines, whose
// settings are global, and whose errors quote what the server sent.
package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"regexp"
	"strings"
	"unicode"
)

// The kinds of failure that callers tell apart. Any other means that the server could not be reached or understood.
var (
	ErrURL         = errors.New("unusable URL")
	ErrCredentials = errors.New("unusable credentials")
	ErrDenied      = errors.New("access denied")
	ErrIdentity    = errors.New("the server is not trusted")
	ErrNotFound    = errors.New("repository not found")
	ErrUnsupported = errors.New("not supported")
)

// Remote is a repository's address, with the credentials for it.
type Remote struct {
	url         *url.URL
	credentials map[string][]byte
	scratch     string
}

// conn is one conversation with git-upload-pack.
type conn interface {
	// advertisement returns the server's list of refs.
	advertisement() io.Reader
	// exchange sends the one request and returns the answer.
	exchange(ctx context.Context, request []byte) (io.Reader, error)
	Close() error
}

var scpLike = regexp.MustCompile(`^([^@/:\s]+)@(\[[0-9a-fA-F:.]+\]|[^@/:\s]+):(.+)$`)

// New checks the URL. The credentials have the keys of Flux's Secrets; scratch is a folder for temporary files.
// No error of this package quotes the URL, which may hold a token.
func New(address string, credentials map[string][]byte, scratch string) (*Remote, error) {
	r := &Remote{credentials: credentials, scratch: scratch}
	address = strings.TrimSpace(address)
	if m := scpLike.FindStringSubmatch(address); m != nil {
		r.url = &url.URL{Scheme: "ssh", User: url.User(m[1]), Host: m[2], Path: m[3]}
	} else if u, err := url.Parse(address); err == nil {
		r.url = u
		if u.Scheme == "ssh" && strings.HasPrefix(u.Path, "/~") {
			u.Path = u.Path[1:]
		}
	}
	u := r.url
	if u == nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http" && u.Scheme != "ssh" {
		return nil, fmt.Errorf("%w: use https://host/path, http://host/path, ssh://user@host/path or user@host:path", ErrURL)
	}
	if _, ok := u.User.Password(); ok {
		return nil, fmt.Errorf("%w: it holds a password; put that in the Secret", ErrURL)
	}
	if u.RawQuery != "" || u.Fragment != "" || strings.HasPrefix(u.Path, "-") {
		return nil, fmt.Errorf("%w: it has a query or a fragment, or its path starts with a dash", ErrURL)
	}
	return r, nil
}

// Host returns the part of the address that is safe to show.
func (r *Remote) Host() string { return r.url.Host }

// secret returns a one-line credential, less the newline that an editor or echo leaves.
func (r *Remote) secret(key string) string {
	return strings.TrimRight(string(r.credentials[key]), "\r\n")
}

// Open connects and lists the refs. The session ends with ctx at the latest.
func (r *Remote) Open(ctx context.Context) (*Session, error) {
	connect := r.dialHTTP
	if r.url.Scheme == "ssh" {
		connect = r.dialSSH
	}
	c, err := connect(ctx)
	if err != nil {
		return nil, err
	}
	s := &Session{remote: r, conn: c}
	if err := s.list(); err != nil {
		_ = c.Close()
		return nil, err
	}
	return s, nil
}

// quote makes a server's words fit for a status: one short line with no credential in it.
func (r *Remote) quote(text string) string {
	for _, secret := range []string{r.secret("password"), r.secret("bearerToken"), r.basicToken()} {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	words := strings.FieldsFunc(text, func(c rune) bool { return !unicode.IsGraphic(c) || unicode.IsSpace(c) })
	return fmt.Sprintf("%.200s", strings.Join(words, " "))
}
