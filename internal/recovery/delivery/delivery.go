package delivery

import (
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/share"
	"github.com/toolgw/toolgw/internal/store"
)

// State says how far a delivery has come.
type State string

// The states of a delivery that has not ended.
const (
	// Queued means that it has not run, and waits to be sent.
	Queued State = "queued"
	// Sending means that a gateway holds the claim of its action.
	Sending State = "sending"
	// Unknown means that it may have run. It is not sent again unless its action is resolved as not run, and the
	// later deliveries of its run wait.
	Unknown State = "unknown"
)

// The states in which a delivery ends.
const (
	// Done and Failed mean that the tool has answered, with a success or with a refusal.
	Done   State = "done"
	Failed State = "failed"
	// Refused means that the gateway would not send it, as after a revocation.
	Refused   State = "refused"
	Expired   State = "expired"
	Cancelled State = "cancelled"
	// Dropped means that there was nothing to send after all, as when the agent had sent it itself. It has no event.
	Dropped State = "dropped"
)

// transitions lists the states that can follow each state. A delivery may also stay in an open state.
var transitions = map[State][]State{
	// It goes straight to Unknown, Done or Failed if a gateway that had died or paused turns out to have sent it.
	Queued:  {Sending, Refused, Expired, Cancelled, Dropped, Unknown, Done, Failed},
	Sending: {Queued, Unknown, Done, Failed, Refused, Dropped, Expired},
	Unknown: {Queued, Done, Failed, Expired, Cancelled, Dropped},
}

// Open reports whether a delivery in this state has not ended.
func (s State) Open() bool { return transitions[s] != nil }

// Delivery is what is known of a stored call, apart from its content. Its texts are redacted, and its times are on
// the store's clock.
type Delivery struct {
	// ID is that of the agent's call.
	ID      string       `json:"id"`
	State   State        `json:"state"`
	Outcome call.Outcome `json:"outcome"`
	// Detail says why it waits, or why it has ended. Operator is who cancelled it.
	Detail   string `json:"detail,omitempty"`
	Operator string `json:"operator,omitempty"`

	Issuer   string `json:"issuer,omitempty"`
	Agent    string `json:"agent"`
	User     string `json:"user,omitempty"`
	Run      string `json:"run,omitempty"`
	Launch   string `json:"launch,omitempty"`
	Upstream string `json:"upstream"`
	Tool     string `json:"tool,omitempty"`
	Method   string `json:"method"`
	Path     string `json:"path"`
	// Listed is Tool if the config lists that. Otherwise the agent has chosen the name, and Listed is empty.
	Listed string `json:"listed,omitempty"`
	// Summary is a line about the call's arguments.
	Summary string `json:"summary,omitempty"`
	Scope   Scope  `json:"scope"`
	// Ordered is set if it is sent only after the earlier ordered deliveries of its run and its object have ended.
	// Behind is set while it is known to wait for one.
	Ordered bool `json:"ordered,omitzero"`
	Behind  bool `json:"behind,omitzero"`

	// Approval is the request for approval whose decision made this delivery, if one did.
	Approval string `json:"approval,omitempty"`
	// Action and ActionKey are empty until a delivery that an approval made is first tried.
	Action    string `json:"action,omitempty"`
	ActionKey string `json:"action_key,omitempty"`
	// SentBy is the last call that claimed the action for it, and Tries counts such calls.
	SentBy string `json:"sent_by,omitempty"`
	Tries  int    `json:"tries,omitzero"`
	// Size is that of the stored call, in bytes.
	Size int64 `json:"size"`

	Queued time.Time `json:"queued"`
	// Due is the earliest time at which it is tried, or looked at again.
	Due     time.Time `json:"due"`
	Expires time.Time `json:"expires"`

	// token is that of the record as it was last read or written.
	token store.Token
}

// Cursor makes List continue after this delivery.
func (d *Delivery) Cursor() store.Cursor {
	return store.Cursor{Score: d.Queued.UnixMicro(), Key: recordKey(d.ID)}
}

func (d *Delivery) holder() share.Holder {
	return share.Holder{Agent: share.Agent{Issuer: d.Issuer, Name: d.Agent}, Upstream: d.Upstream}
}

// Scope has keyed digests of a run, an agent, a user, and the object that a call overwrites.
// Each is empty if there is none.
type Scope struct {
	Run    string `json:"run,omitempty"`
	Agent  string `json:"agent,omitempty"`
	User   string `json:"user,omitempty"`
	Object string `json:"object,omitempty"`
}

// covers reports whether other has the run, the agent and the user that s has.
func (s Scope) covers(other Scope) bool {
	fits := func(wanted, has string) bool { return wanted == "" || wanted == has }
	return fits(s.Run, other.Run) && fits(s.Agent, other.Agent) && fits(s.User, other.User)
}
