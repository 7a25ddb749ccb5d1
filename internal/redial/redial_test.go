package redial

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
			if _, err := cache.ToListerWatcherWithContext(lw).WatchWithContext(t.Context(), metav1.ListOptions{SendInitialEvents: new(true)}); !errors.Is(err, c.want) {
				t.Errorf("after %v: got %v, want %v", c.failure, err, c.want)
			}
		})
	}
}

func TestOnlyAWatchThatRanItsTimeIsResumed(t *testing.T) {
	for lasted, resumed := range map[time.Duration]bool{time.Minute: false, 5 * time.Minute: true} {
		synctest.Test(t, func(t *testing.T) {
			lw := cache.ToListerWatcherWithContext(Promptly(&cache.ListWatch{
				WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) { return watch.NewEmptyWatch(), nil },
			}))
			options := metav1.ListOptions{ResourceVersion: "7", TimeoutSeconds: new(int64(300))}
			if _, err := lw.WatchWithContext(t.Context(), options); err != nil {
				t.Fatal(err)
			}
			time.Sleep(lasted)
			if _, err := lw.WatchWithContext(t.Context(), options); apierrors.IsResourceExpired(err) == resumed {
				t.Errorf("after a watch of %v: %v", lasted, err)
			}
		})
	}
}
