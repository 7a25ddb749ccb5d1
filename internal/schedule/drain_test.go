package schedule

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// drainingFleet has w1 in its drain, and w2 waiting for its place in the budget.
func drainingFleet(t *testing.T) *fleet {
	f := newFleet(t, oneAtATime, "w1", "w2")
	f.commit(motd("1"))
	f.decide()
	f.ask("w1")
	return f
}

func TestAnOfferWhoseDrainHasLapsedKeepsItsPlaceAndIsDrainedAgain(t *testing.T) {
	f := drainingFleet(t)
	f.drained("w1")
	w1 := f.host("w1")
	offered := w1.Spec.Turn
	w1.Unschedulable = false
	if f.decideOnce(); !w1.Spec.Withdrawn || f.plan.Nodes[0].DrainFor != 0 {
		t.Fatalf("want the offer withdrawn before anything else, got %+v", f.plan.Nodes[0])
	}
	f.wantWait(ReasonDraining, "w1")
	if f.drained("w1"); w1.Spec.Withdrawn || w1.Spec.Turn != offered+1 || f.host("w2").Spec.Turn != 0 {
		t.Errorf("want a new offer for w1, and none for w2; got %+v", f.plan.Nodes)
	}
}

func TestAnAgentThatBeginsBeforeTheWithdrawalKeepsItsTurnAndItsCordon(t *testing.T) {
	f := drainingFleet(t)
	f.drained("w1")
	w1 := f.host("w1")
	offer := w1.Spec
	w1.Unschedulable = false
	f.decideOnce()
	w1.Spec = offer // the write met its lock
	w1.takeUp()
	if f.decideOnce(); !f.plan.Nodes[0].Cordon || f.plan.Nodes[0].DrainFor != 0 || w1.Spec.Withdrawn {
		t.Errorf("got %+v", f.plan.Nodes[0])
	}
}

func TestDrainTimeoutCutsNoWaitForVolumesShort(t *testing.T) {
	for _, ending := range []bool{false, true} {
		f := drainingFleet(t)
		w1 := f.host("w1")
		f.now = f.now.Add(31 * time.Minute)
		w1.Drain.Ending, w1.Drain.Awaited = ending, "pod shop/db-0 to leave"
		if f.decideOnce(); (f.plan.Nodes[0].DrainFor != 0) != ending {
			t.Errorf("its pods have left: %t; got %+v", ending, f.plan.Nodes[0])
		}
		if marks := f.group(w1.Group).Status.Marks; !ending && !strings.Contains(fmt.Sprint(marks), "shop/db-0") {
			t.Errorf("no mark names the pod: %v", marks)
		}
	}
}

func TestANewNodeIsNotDrainedForTheTurnOfAnEarlierOneOfItsName(t *testing.T) {
	f := drainingFleet(t)
	f.drained("w1")
	// The ledger is as new as the Node, so it cannot tell them apart.
	w1 := f.host("w1")
	w1.Spec, w1.Status, w1.Cordoned, w1.Unschedulable = v1alpha1.NodeConfigSpec{}, v1alpha1.NodeConfigStatus{}, false, false
	w1.report(v1alpha1.AppliedReason)
	for range 3 {
		if f.decideOnce(); f.plan.Nodes[0].DrainFor != 0 {
			t.Fatalf("it is drained, though it never asked: %+v", f.plan.Nodes[0])
		}
	}
}
