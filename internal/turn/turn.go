// Package turn names the states of a node's turn, and holds the one table of its transitions.
// The scheduler and the agent make no move that the table lacks, and the manual prints it.
package turn

import "slices"

// State is where a node's latest turn stands.
type State string

// The values of State.
const (
	Idle      State = "Idle"
	Draining  State = "Draining"
	Reserved  State = "Reserved"
	Offered   State = "Offered"
	Withdrawn State = "Withdrawn"
	Applying  State = "Applying"
	Away      State = "Away"
	Asking    State = "Asking"
	Staged    State = "Staged"
	Returning State = "Returning"
	Soaking   State = "Soaking"
	Failed    State = "Failed"
	Vanished  State = "Vanished"
)

// A Meaning says what a state is.
type Meaning struct {
	State State
	Text  string
}

// States lists every State, in the order in which a turn meets them.
var States = []Meaning{
	{Idle, "no turn is under way"},
	{Draining, "it has a place in the budget, and its pods are being evicted"},
	{Reserved, "it has a place in the budget, and has not been told"},
	{Offered, "its agent has been told, and has not begun"},
	{Withdrawn, "the offer was taken back, and its agent has not answered"},
	{Applying, "its agent is changing the host"},
	{Away, "the same, while the Node is not Ready"},
	{Asking, "nothing was touched: the change needs a drain or a reboot, or a repair needs a turn"},
	{Staged, "the change is on disk, and waits for a person's reboot"},
	{Returning, "the host has the change, and its soak has not begun"},
	{Soaking, "it has the change, and must stay healthy"},
	{Failed, "it failed on the change"},
	{Vanished, "its Node was deleted with no notice"},
}

// InFlight reports whether a turn in this state has a place in its group's budget.
func (s State) InFlight() bool {
	switch s {
	case Draining, Reserved, Offered, Applying, Away, Returning:
		return true
	default:
		return false
	}
}

// Event is what moves a turn on.
type Event string

// The values of Event.
const (
	Reserve  Event = "Reserve"
	Drain    Event = "Drain"
	Drained  Event = "Drained"
	GiveUp   Event = "GiveUp"
	Spare    Event = "Spare"
	Redrain  Event = "Redrain"
	Tell     Event = "Tell"
	Withdraw Event = "Withdraw"
	Answer   Event = "Answer"
	TakeUp   Event = "TakeUp"
	Ask      Event = "Ask"
	Stage    Event = "Stage"
	Fail     Event = "Fail"
	Succeed  Event = "Succeed"
	GoDown   Event = "GoDown"
	ComeBack Event = "ComeBack"
	Flicker  Event = "Flicker"
	Expire   Event = "Expire"
	Finish   Event = "Finish"
	Delete   Event = "Delete"
	Settle   Event = "Settle"
	Resume   Event = "Resume"
	Forgive  Event = "Forgive"
	Recall   Event = "Recall"
	Relent   Event = "Relent"
	Adopt    Event = "Adopt"
	Restage  Event = "Restage"
)

// Actor is who makes a transition.
type Actor string

// The values of Actor.
const (
	Controller Actor = "controller"
	Agent      Actor = "agent"
)

// A Transition is one row of the table.
type Transition struct {
	From  []State
	Event Event
	To    State
	By    Actor
	When  string
}

// atRest are the states in which a node may be given a new turn.
var atRest = []State{Idle, Asking, Staged, Returning, Soaking, Failed}

// Table holds every transition.
var Table = []Transition{
	{atRest, Reserve, Reserved, Controller, "the node is due a turn that allows restarts, and its group lets it go"},
	{atRest, Drain, Draining, Controller, "the same, for a turn that allows a drain or a reboot"},
	{[]State{Draining}, Drained, Reserved, Controller, "the last pod has left, and its volumes have detached"},
	{[]State{Draining}, GiveUp, Asking, Controller, "`drainTimeout` has passed, or the turn is no longer wanted"},
	{[]State{Draining}, Relent, Staged, Controller, "the same, for a change that is staged"},
	{[]State{Draining}, Spare, Returning, Controller, "the same, for a node that has the change and has not soaked on it"},
	{[]State{Reserved}, Tell, Offered, Controller, "the reservation is stored"},
	{[]State{Reserved, Offered}, Withdraw, Withdrawn, Controller, "the turn is no longer wanted, the drained node was uncordoned or has a new pod, or no agent took it up within a minute (10 seconds on a node that is not Ready)"},
	{[]State{Withdrawn, Idle, Asking, Staged, Failed}, Redrain, Draining, Controller, "the offer was withdrawn for an uncordon or a new pod; its agent need not have answered"},
	{[]State{Withdrawn}, Answer, Idle, Agent, "it sees that"},
	{[]State{Withdrawn, Idle}, Recall, Failed, Agent, "it sees that, or leaves `Observe` mode, and its last turn had failed"},
	{[]State{Withdrawn}, Restage, Staged, Agent, "it sees that, and the turn before is still staged"},
	{[]State{Offered}, TakeUp, Applying, Agent, "it has the revision, and the node is not held"},
	{[]State{Applying}, GoDown, Away, Controller, "the Node is not Ready"},
	{[]State{Away}, ComeBack, Applying, Controller, "the Node is Ready"},
	{[]State{Idle, Applying, Away}, Ask, Asking, Agent, "the host needs more than it is allowed"},
	{[]State{Asking}, Settle, Idle, Agent, "the drift is gone, or is no longer to be repaired"},
	{[]State{Applying, Away}, Stage, Staged, Agent, "the change needs a reboot, and the node has `nodeseal.io/no-reboot`"},
	{[]State{Applying, Away, Staged}, Fail, Failed, Agent, "the host refused the change, or undid it"},
	{[]State{Applying, Away, Staged}, Succeed, Returning, Agent, "the host has the change, and is healthy"},
	{[]State{Applying, Away}, Expire, Failed, Controller, "the turn has lasted an hour, or the node has been away for 10 minutes"},
	{[]State{Failed}, Resume, Applying, Controller, "a turn that was given up on goes on after all"},
	{[]State{Failed}, Forgive, Idle, Controller, "a node that went down in its soak, or failed a check, is retried; or the node enters `Observe` mode"},
	{[]State{Idle}, Adopt, Returning, Controller, "the node comes to a group that has no record of its turn, before that group's `soak` has passed"},
	{[]State{Returning}, ComeBack, Soaking, Controller, "the Node is Ready, and not held"},
	{[]State{Returning}, Expire, Failed, Controller, "it is not, 2 minutes after the turn"},
	{[]State{Soaking}, Flicker, Returning, Controller, "the node is held; or it is not Ready, within 2 minutes of a reboot or while it is leaving"},
	{[]State{Soaking}, GoDown, Failed, Controller, "the Node is not Ready otherwise"},
	{[]State{Soaking}, Fail, Failed, Controller, "a check has failed for its whole `timeout`"},
	{[]State{Returning, Soaking}, Finish, Idle, Controller, "the group's `soak` has passed with no check failing, or the turn owes no soak"},
	{[]State{Offered, Applying, Away, Returning, Soaking, Failed}, Delete, Vanished, Controller, "the Node is deleted, and was not held or leaving"},
}

// After returns the state that follows an event. It is false if the event cannot happen in s.
func (s State) After(event Event) (State, bool) {
	for i := range Table {
		if t := &Table[i]; t.Event == event && slices.Contains(t.From, s) {
			return t.To, true
		}
	}
	return s, false
}

// Allows reports whether the event can happen in s.
func (s State) Allows(event Event) bool {
	_, allowed := s.After(event)
	return allowed
}
