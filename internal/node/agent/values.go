package agent

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/agent/decide"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/sealed"
)

// keyDir holds the agent's key, which spares a restarted agent the writes that a new one costs.
// To lose the key loses nothing. A live host has it in memory, so that no image or backup of its disk does.
func keyDir(h *transaction.Host) string {
	if h.Live {
		return "/run/nodeseal-agent"
	}
	return path.Join(desired.StateDir, "agent")
}

func keyFile(h *transaction.Host) string { return path.Join(keyDir(h), "key") }

var (
	errNotYetSealed = errors.New("the controller has yet to seal the values of Secrets for this agent's key")
	errUnreadable   = errors.New("this node cannot read its value")
)

// loadKey returns the key of an earlier agent in this boot, or else a new one.
func loadKey(h *transaction.Host) (key sealed.Key, kept bool) {
	data, _ := h.FS.ReadFile(keyFile(h)) // no data is no key
	if key, err := sealed.ParseKey(data); err == nil {
		return key, true
	}
	return sealed.NewKey(), false
}

// keepKey writes the key once, on a host that Nodeseal has changed and may change.
func (a *agent) keepKey(nc *v1alpha1.NodeConfig, f decide.Facts) {
	if a.keyKept || decide.HandsOff(nc, f) {
		return
	}
	if f.Journal == nil || f.Journal.Applied.Revision == "" {
		return
	}
	a.keyKept = true
	err := a.host.FS.MakeDir(keyDir(a.host), 0o700)
	if err == nil {
		err = a.host.FS.Write(keyFile(a.host), 0o600, bytes.NewReader(a.api.key.Bytes()))
	}
	if err != nil {
		a.log.Warn("cannot keep the agent's key, so the next agent will make another", "error", err)
	}
}

// leave takes Nodeseal off the host, and the key with it.
func (a *agent) leave(ctx context.Context, how v1alpha1.Leave) error {
	if err := a.host.Leave(ctx, how); err != nil {
		return err
	}
	a.keyKept = false
	return a.host.FS.RemoveAll(keyDir(a.host))
}

// values opens the values that a state uses. It leaves out those that are not sealed for the node
// but are in its journal, where a draft finds them.
func (a *agent) values(ctx context.Context, nc *v1alpha1.NodeConfig, state v1alpha1.NodeState) (draft.Secrets, error) {
	values, wanted := draft.Secrets{}, desired.Secrets(state)
	if len(wanted) == 0 {
		return values, nil
	}
	if nc.Spec.Values == nil || !bytes.Equal(nc.Spec.Values.PublicKey, a.api.key.Public()) {
		// This write tells of the key, if none has yet.
		if err := a.api.writeStatus(ctx, nc, nc.Status); err != nil {
			return nil, err
		}
		return nil, errNotYetSealed
	}
	for _, s := range wanted {
		entry, _ := nc.Spec.Values.Find(s.Copy)
		if _, opened := values[s.Copy]; opened {
			continue
		}
		if entry.Secret == "" && a.journalHas(s) {
			continue
		}
		value, err := a.api.open(ctx, entry)
		if err != nil {
			return nil, fmt.Errorf("get the copy of Secret %s: %w", s.Name, err)
		}
		values[s.Copy] = value
	}
	return values, nil
}

func (a *agent) journalHas(value v1alpha1.SecretState) bool {
	status, err := a.host.Status()
	return err == nil && slices.ContainsFunc(desired.Secrets(status.State), func(s v1alpha1.SecretState) bool { return s.Copy == value.Copy })
}

// open reads the Secret that an entry names, and opens it with the key in the entry.
func (a *api) open(ctx context.Context, entry v1alpha1.SealedValue) ([]byte, error) {
	if entry.Secret == "" {
		return nil, fmt.Errorf("%w: the controller has given it no key", errUnreadable)
	}
	var secret corev1.Secret
	namespace, name, _ := strings.Cut(entry.Secret, "/")
	if err := a.client.Get().Timeout(requestTimeout).AbsPath("/api/v1/namespaces", namespace, "secrets", name).Do(ctx).Into(&secret); err != nil {
		return nil, err
	}
	value, err := unseal(&secret, entry.Key, a.key)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errUnreadable, err)
	}
	return value, nil
}

func unseal(secret *corev1.Secret, sealedKey []byte, own sealed.Key) ([]byte, error) {
	opened, err := own.Open(sealedKey)
	if err != nil {
		return nil, err
	}
	key, err := sealed.ParseKey(opened)
	if err != nil {
		return nil, err
	}
	head, err := base64.StdEncoding.DecodeString(secret.Annotations[v1alpha1.SealedHeadAnnotation])
	if err != nil {
		return nil, err
	}
	return key.Open(slices.Concat(head, secret.Data[v1alpha1.SealedDataKey]))
}
