package plan

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// A Node is what a plan needs to know of one.
type Node struct {
	Name   string
	Labels map[string]string
}

// Nodes are those of one cluster.
type Nodes struct {
	// From says where they were read. Without it, the nodes are the classes that the selectors imply.
	From string
	List []Node
	// Rollback is the one in force for the overlay, if the nodes were read from its cluster.
	Rollback *v1alpha1.Rollback
	// Backlog is known only of nodes that were read from a cluster.
	Backlog Backlog
	// NoTrialBoot names the nodes whose boot loader cannot try a change for one boot. Only a cluster tells.
	NoTrialBoot []string
}

// manifest is a Node, or a list of them.
type manifest struct {
	Kind     string
	Metadata Node
	Items    []manifest
}

// ReadNodes reads the output of "kubectl get nodes" in JSON or YAML.
func ReadNodes(data []byte) ([]Node, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // PowerShell redirects to UTF-16
	if err != nil {
		return nil, err
	}
	decode := yaml.NewDecoder(bytes.NewReader(data)).Decode
	if bytes.HasPrefix(bytes.TrimSpace(bytes.TrimPrefix(bytes.TrimSpace(data), []byte("{"))), []byte(`"`)) {
		// Nearly all of a Node is of no use here, and this decoder passes over it many times faster than encoding/json.
		in := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
		decode = func(into any) error { return json.UnmarshalDecode(in, into, json.MatchCaseInsensitiveNames(true)) }
	}
	var nodes []Node
	for {
		var m manifest
		if err := decode(&m); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf(`not the output of "kubectl get nodes -o json" or "-o yaml": %w`, err)
		}
		if nodes, err = m.appendTo(nodes); err != nil {
			return nil, err
		}
	}
	if len(nodes) == 0 {
		return nil, errors.New("it lists no node")
	}
	slices.SortFunc(nodes, func(a, b Node) int { return strings.Compare(a.Name, b.Name) })
	for i := 1; i < len(nodes); i++ {
		if nodes[i].Name == nodes[i-1].Name {
			return nil, fmt.Errorf("it lists the node %q twice", nodes[i].Name)
		}
	}
	return nodes, nil
}

func (m manifest) appendTo(nodes []Node) (_ []Node, err error) {
	switch {
	case m.Kind != "" && m.Kind != "Node" && m.Kind != "List" && m.Kind != "NodeList":
		return nil, fmt.Errorf("it holds a %q, and only Nodes belong there", m.Kind)
	case m.Metadata.Name != "":
		return append(nodes, m.Metadata), nil
	case m.Kind == "Node" || m.Metadata.Labels != nil:
		return nil, errors.New("a node has no name")
	}
	for _, item := range m.Items {
		if nodes, err = item.appendTo(nodes); err != nil {
			return nil, err
		}
	}
	return nodes, nil
}
