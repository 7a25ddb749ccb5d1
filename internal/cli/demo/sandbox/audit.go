package sandbox

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
)

const auditLog = "audit.log"

// auditPolicy logs a request when it arrives, so whatever a client has seen
// answered is in the log. The API server's own requests are left out.
const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted, ResponseComplete]
rules:
- {level: None, users: [system:apiserver]}
- {level: None, nonResourceURLs: ["*"]}
- {level: Metadata}
`

// A Request is one request for a resource, whether it succeeded or not.
type Request struct {
	User        string
	UserAgent   string
	Verb        string // get, list, watch, create, update, patch, delete or deletecollection
	Resource    string // plural, lower case
	Subresource string
	Namespace   string
	Name        string // empty for create, where it is in the body
	DryRun      bool
}

// IsWrite reports whether the request asks to store or delete something.
func (r Request) IsWrite() bool {
	return !r.DryRun && !slices.Contains([]string{"get", "list", "watch"}, r.Verb)
}

// A Mark is a place in the audit log. The zero Mark is its start.
type Mark int64

// AuditMark returns the present end of the audit log. It needs Options.Audit.
func (c *Cluster) AuditMark() (Mark, error) {
	lines, err := c.auditLines(0)
	return Mark(len(lines)), err
}

// AuditSince returns the requests that arrived after mark, in order.
func (c *Cluster) AuditSince(mark Mark) ([]Request, error) {
	lines, err := c.auditLines(mark)
	if err != nil {
		return nil, err
	}
	var requests []Request
	for line := range bytes.Lines(lines) {
		var event auditv1.Event
		if err := json.Unmarshal(line, &event); err != nil {
			return nil, fmt.Errorf("read the audit log: %w", err)
		}
		uri, err := url.ParseRequestURI(event.RequestURI)
		if err != nil {
			return nil, fmt.Errorf("read the audit log: %w", err)
		}
		if ref := event.ObjectRef; ref != nil {
			requests = append(requests, Request{
				User: event.User.Username, UserAgent: event.UserAgent, Verb: event.Verb,
				Resource: ref.Resource, Subresource: ref.Subresource, Namespace: ref.Namespace, Name: ref.Name,
				DryRun: uri.Query().Has("dryRun"),
			})
		}
	}
	return requests, nil
}

// auditLines returns the whole lines after mark; the server may be writing the last one.
func (c *Cluster) auditLines(mark Mark) ([]byte, error) {
	f, err := os.Open(filepath.Join(c.dir, auditLog))
	if err != nil {
		return nil, fmt.Errorf("read the audit log (is Options.Audit set?): %w", err)
	}
	defer f.Close()
	if _, err := f.Seek(int64(mark), io.SeekStart); err != nil {
		return nil, err
	}
	data, err := io.ReadAll(f)
	return data[:bytes.LastIndexByte(data, '\n')+1], err
}
