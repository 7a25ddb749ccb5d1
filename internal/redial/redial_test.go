package redial

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"testing"
	"testing/synctest"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

func TestOnlyRefusalsAreRetriedAndNotForEver(t *testing.T) {
	refused, other := fmt.Errorf("dial: %w", syscall.ECONNREFUSED), errors.New("too many requests")
	for _, c := range []struct {
		failure  error
		failures int
		want     error
	}{{refused, 30, nil}, {refused, 1000, refused}, {other, 1, other}} {
		synctest.Test(t, func(t *testing.T) {
			lw := Promptly(&cache.ListWatch{WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) {
				if c.failures--; c.failures >= 0 {
					return nil, c.failure
				}
				return watch.NewEmptyWatch(), nil
			}})
			if _, err := cache.ToListerWatcherWithContext(lw).WatchWithContext(t.Context(), metav1.ListOptions{}); !errors.Is(err, c.want) {
				t.Errorf("after %v: got %v, want %v", c.failure, err, c.want)
			}
		})
	}
}
