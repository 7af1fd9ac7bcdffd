// Package approval keeps the requests for an operator's approval. A request is bound to one
// caller's exact content, and an approval lets one action be sent. These are its states:
//
//	pending ──▶ approved ──▶ used (back to approved if nothing ran)
//	   │           ├─▶ unclaimed: no agent came back in time
//	   ├───────────┼─▶ denied: by an operator, or by a rollback
//	   ├───────────┴─▶ outdated: the watched object changed
//	   └─▶ expired: nobody decided in time
package approval

import (
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/config"
)

// Request is what a list of approvals shows.
type Request struct {
	ID      string    `json:"id"`
	State   State     `json:"state"`
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires"`
	// Rule is the part of the policy that asked, or the first of several.
	Rule string `json:"rule"`

	CallID   string   `json:"call_id"`
	Agent    string   `json:"agent"`
	User     string   `json:"user"`
	Act      []string `json:"act,omitempty"`
	Run      string   `json:"run"`
	Upstream string   `json:"upstream"`
	Tool     string   `json:"tool"`
	Method   string   `json:"method"`
	Path     string   `json:"path"`
	// Summary is one redacted line with the payee, the amount and the first arguments, such as
	// "amount: 400, order: ord_17". It tells the rows of a list apart, and is no basis for a decision.
	Summary string `json:"summary,omitempty"`

	// Needs say who has to approve, and all of them must be met. With none, any one operator may.
	Needs []Need `json:"needs,omitempty"`
	// StillNeeded says what a pending request lacks, such as "1 more approval from specialists".
	StillNeeded string `json:"still_needed,omitempty"`
	// Decisions are all that operators have decided, oldest first.
	Decisions []Decision `json:"decisions,omitempty"`
	// Operator, Reason and Decided are those of the last decision.
	Operator string    `json:"operator,omitempty"`
	Reason   string    `json:"reason,omitempty"`
	Decided  time.Time `json:"decided,omitzero"`

	// Send is set if the gateway sends the call once it is approved. Otherwise its agent has to send it
	// again. If the policy wanted the gateway to, NotSent says why it does not, and completes "because".
	Send    bool   `json:"send,omitzero"`
	NotSent string `json:"not_sent,omitempty"`
	// Delivery is the id under which the gateway sends the approved call.
	Delivery string `json:"delivery_id,omitempty"`

	// Action is the one that used the approval.
	Action string `json:"action,omitempty"`
	// Successor is the request that has taken the place of an outdated one.
	Successor string `json:"successor,omitempty"`
	// Revoked is the kind of revocation that stops the call of an open request at present: agent,
	// user, run, token, tool, upstream or all. It is never stored.
	Revoked string `json:"revoked,omitempty"`
	// Objection says why the operator who has opened a pending request cannot approve it. It is never stored.
	Objection string `json:"objection,omitempty"`
}

// Open reports whether the request may yet be used.
func (r Request) Open() bool { return r.State == Pending || r.State == Approved }

// OnClock returns the request with its times moved from the store's clock to one that is behind it by lead.
func (r Request) OnClock(lead time.Duration) Request {
	r.Created, r.Expires, r.Decisions = r.Created.Add(-lead), r.Expires.Add(-lead), slices.Clone(r.Decisions)
	for i := range r.Decisions {
		r.Decisions[i].Time = r.Decisions[i].Time.Add(-lead)
		r.Decided = r.Decisions[i].Time
	}
	return r
}

// Need is what one part of the policy demands: approvals by Count different people, who each belong
// to one of the groups in By if it has any.
type Need struct {
	Rule  string   `json:"rule"`
	By    []string `json:"by,omitempty"`
	Count int      `json:"count"`
}

// Decision is what one operator did with a request.
type Decision struct {
	ID       string `json:"id,omitempty"`
	Kind     Kind   `json:"kind"`
	Operator string `json:"operator"`
	// Groups are those of an approver that a need names. A Ticket has all of the approver's groups,
	// because a reload may name others.
	Groups []string `json:"groups,omitempty"`
	// Aliases are the approver's other names, by which nobody counts twice. Only a Ticket has them.
	Aliases []string  `json:"aliases,omitempty"`
	Reason  string    `json:"reason,omitempty"`
	Time    time.Time `json:"time"`
}

// isBy reports whether a name, of an operator or of a call's agent or user, may be that of who decided.
func (d Decision) isBy(name string) bool {
	return config.Operator{Name: d.Operator, Aliases: d.Aliases}.Is(name)
}

// bySamePerson reports whether two decisions may be one person's, who can have a token and also sign in.
func (d Decision) bySamePerson(other Decision) bool {
	return d.isBy(other.Operator) || other.isBy(d.Operator)
}

// Kind says what a decision was.
type Kind string

// The kinds of decision. All but Approval leave the request Denied.
const (
	Approval Kind = "approval"
	Denial   Kind = "denial"
	// Withdrawal is the denial of a request that was approved.
	Withdrawal Kind = "withdrawal"
	// Rollback is the withdrawal of an open request by a rollback. An equal call may ask again.
	Rollback Kind = "rollback"
)

// Content is what an operator is shown of a call: all of it, with its secrets masked. It can be as
// large as a request's body.
type Content struct {
	// Message is the policy's, and PolicyVersion names the policy that asked.
	Message       string `json:"message,omitempty"`
	PolicyVersion string `json:"policy_version,omitempty"`
	// AgentReason is why the agent says that it made the request's first call. Nothing has checked it.
	AgentReason string `json:"agent_reason,omitempty"`
	// WholePath is set if the path is too long for Request.Path.
	WholePath string         `json:"whole_path,omitempty"`
	Query     jsontext.Value `json:"query,omitzero"`
	Headers   jsontext.Value `json:"headers,omitzero"`
	Args      jsontext.Value `json:"args,omitzero"`
	Watched   jsontext.Value `json:"watched,omitzero"`
	// Select is the expression for the only part of Watched that must not change, and Selected is
	// that part. Both are empty if the approval is bound to all of Watched.
	Select   string         `json:"select,omitempty"`
	Selected jsontext.Value `json:"selected,omitzero"`

	// Shortened is set if more than secrets was left out, such as binary data. Unshown then has a
	// sentence about each such part.
	Shortened bool     `json:"shortened,omitzero"`
	Unshown   []string `json:"unshown,omitempty"`
	Payments  Payments `json:"payments,omitzero"`

	// Previous is the last request for the same content. If that was outdated or denied,
	// WatchedBefore is the object that its operator saw. If it was used, RanAs is the action that used it.
	Previous      string         `json:"previous,omitempty"`
	WatchedBefore jsontext.Value `json:"watched_before,omitzero"`
	RanAs         string         `json:"ran_as,omitempty"`
	// RolledBack is set if a rollback withdrew an earlier request for the same content, and none has
	// been used since.
	RolledBack *Decision `json:"rolled_back,omitempty"`
}

// OnClock is Request.OnClock for the one time that a Content has.
func (c Content) OnClock(lead time.Duration) Content {
	if c.RolledBack != nil {
		c.RolledBack = new(*c.RolledBack)
		c.RolledBack.Time = c.RolledBack.Time.Add(-lead)
	}
	return c
}

// Payments lists the payees and amounts in each part of a Content that could not be shown whole.
type Payments struct {
	Query   jsontext.Value `json:"query,omitzero"`
	Args    jsontext.Value `json:"args,omitzero"`
	Watched jsontext.Value `json:"watched,omitzero"`
}

// Freshness says how recently the watched object of an open request was found unchanged. It is zero
// for any other request.
type Freshness struct {
	// WatchedAt is when the object was last read.
	WatchedAt time.Time `json:"watched_at,omitzero"`
	// WatchError says why the object could not be read just now, such as "the tool answered 503 Service
	// Unavailable". It may then have changed since WatchedAt. It is still read before the call is sent.
	WatchError string `json:"watch_error,omitempty"`
}
