package lease

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/nodeseal/nodeseal/internal/cli/demo/sandbox"
)

func TestWritesStopWhenTheLeaseMayHaveLapsedAndForGoodOnceAnotherHasLed(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	cluster, err := sandbox.Start(t.Context(), sandbox.Options{})
	check(err)
	defer cluster.Stop()
	lock := func(name string) resourcelock.Interface {
		return &resourcelock.LeaseLock{
			LeaseMeta: metav1.ObjectMeta{Namespace: "default", Name: "leader"},
			Client:    cluster.Clientset.CoordinationV1(), LockConfig: resourcelock.ResourceLockConfig{Identity: name},
		}
	}
	take := func(lock resourcelock.Interface) error {
		_, _, err := lock.Get(t.Context())
		check(err)
		return lock.Update(t.Context(), resourcelock.LeaderElectionRecord{HolderIdentity: lock.Identity(), LeaseDurationSeconds: 7200})
	}
	fence := &Fence{Interface: lock("a"), Term: time.Hour}
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	want := func(when, method string, want error) {
		t.Helper()
		req, err := http.NewRequestWithContext(t.Context(), method, server.URL, nil)
		check(err)
		response, err := fence.Guard(http.DefaultTransport).RoundTrip(req)
		if err == nil {
			response.Body.Close()
		}
		if !errors.Is(err, want) {
			t.Errorf("%s, a %s got %v, want %v", when, method, err, want)
		}
	}

	want("before it has led", http.MethodPatch, nil)
	check(fence.Create(t.Context(), resourcelock.LeaderElectionRecord{HolderIdentity: "a", LeaseDurationSeconds: 7200}))
	want("while it leads", http.MethodPost, nil)

	fence.renewedAt = fence.renewedAt.Add(-time.Hour)
	for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		want("past its term", method, ErrLapsed)
	}
	want("past its term", http.MethodGet, nil)
	check(take(fence))
	want("after a late renewal", http.MethodPost, nil)

	check(take(lock("b")))
	if take(fence) == nil {
		t.Error("it took the lease back after another had led")
	}
	want("after another has led", http.MethodPost, ErrLapsed)
}
