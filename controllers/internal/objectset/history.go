package objectset

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/internal/changes"
)

// The history of changes is gzipped JSON, cut into ConfigMaps. Gzip's checksum shows a write that was cut short.
const historyKey = "history.json.gz"

func historyChunk(i int) string { return "history-" + strconv.Itoa(i) }

// HoldsHistory reports whether a ConfigMap of this name is part of the history.
func HoldsHistory(configMap string) bool { return strings.HasPrefix(configMap, "history-") }

// KeepHistory replaces the stored history.
func (k *Keeper) KeepHistory(ctx context.Context, h *changes.History) error {
	packed, err := gzipJSON(h)
	if err != nil {
		return err
	}
	chunks := slices.Collect(slices.Chunk(packed, chunkSize))
	for i, chunk := range chunks {
		configMap := corev1ac.ConfigMap(historyChunk(i), k.Namespace).
			WithAnnotations(map[string]string{chunksAnnotation: strconv.Itoa(len(chunks))}).
			WithBinaryData(map[string][]byte{historyKey: chunk})
		if err := k.Client.Apply(ctx, configMap, client.ForceOwnership); err != nil {
			return fmt.Errorf("write ConfigMap %s: %w", historyChunk(i), err)
		}
	}
	return nil
}

// LoadHistory returns nil if none is stored, or it is damaged.
func (k *Keeper) LoadHistory(ctx context.Context) (*changes.History, error) {
	var packed []byte
	for i, chunks := 0, 1; i < chunks; i++ {
		var chunk corev1.ConfigMap
		if err := k.Client.Get(ctx, client.ObjectKey{Namespace: k.Namespace, Name: historyChunk(i)}, &chunk); err != nil {
			return nil, client.IgnoreNotFound(fmt.Errorf("read the history of changes: %w", err))
		}
		chunks, _ = strconv.Atoi(chunk.Annotations[chunksAnnotation]) // a wrong count fails the checksum
		packed = append(packed, chunk.BinaryData[historyKey]...)
	}
	return unpackHistory(packed), nil
}

func unpackHistory(packed []byte) *changes.History {
	r, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil
	}
	h := new(changes.History)
	if text, err := io.ReadAll(r); err != nil || json.Unmarshal(text, h) != nil {
		return nil
	}
	return h
}
