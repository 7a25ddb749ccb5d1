package bench

import (
	"context"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// replacedEachMinute is a share of the fleet.
	replacedEachMinute = 0.02
	// noticeTime is from a node's notice until it goes down, and downTime from then until it is deleted.
	noticeTime = 10 * time.Second
	downTime   = 2 * time.Second
)

// startReplacing replaces nodes at random, but for the first so many, as autoscalers and spot markets do.
// Every second one gives notice. stop waits for those under way, and returns how many there were.
func (f *lightFleet) startReplacing(spared int) (stop func() int) {
	ctx, cancel := context.WithCancel(f.ctx)
	size, replaced := len(f.places), 0
	random := rand.New(rand.NewPCG(2, 0))
	ticks := time.Tick(time.Duration(float64(time.Minute) / (replacedEachMinute * float64(size))))
	var replacing errgroup.Group
	replacing.Go(func() error {
		for {
			old, err := f.renew(spared + random.IntN(size-spared))
			if err != nil {
				return err
			}
			replaced++
			givesNotice := replaced%2 == 0
			replacing.Go(func() error { return f.retire(old, givesNotice) })
			select {
			case <-ctx.Done():
				return nil
			case <-ticks:
			}
		}
	})
	return func() int {
		cancel()
		f.must(replacing.Wait())
		return replaced
	}
}

// renew registers a new node in a place, and returns the one that had it.
func (f *lightFleet) renew(place int) (old lightNode, err error) {
	fresh, err := f.register(f.registered)
	if err != nil {
		return lightNode{}, err
	}
	f.registered++
	f.locked(func() { old, f.places[place] = f.places[place], fresh })
	return old, nil
}

func (f *lightFleet) retire(node lightNode, givesNotice bool) error {
	nodes := f.cluster.Clientset.CoreV1().Nodes()
	if givesNotice {
		taint := []byte(`{"spec":{"taints":[{"key":"karpenter.sh/disrupted","effect":"NoSchedule"}]}}`)
		if _, err := nodes.Patch(f.ctx, node.name, types.MergePatchType, taint, metav1.PatchOptions{}); err != nil {
			return err
		}
		time.Sleep(noticeTime)
	}
	node.stopAgent()
	if err := f.patchReady(node.name, "status", string(corev1.ConditionUnknown)); err != nil {
		return err
	}
	time.Sleep(downTime)
	return nodes.Delete(f.ctx, node.name, metav1.DeleteOptions{})
}
