// Package audit keeps the signed, hash-chained record of every call and every
// operator's action. It stores what it is given: redaction comes before it.
package audit

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
)

// Type says what a record is about.
type Type string

// The types of record.
const (
	// TypeCall is a call and the answer that it got.
	TypeCall Type = "call"
	// TypeIntent is a write that was about to be sent and has no answer on record.
	TypeIntent Type = "intent"
	// TypeOperator is something that an operator did, or was refused.
	TypeOperator Type = "operator"
)

// Record is one line of the log. Exactly one of Call and Operation is set.
type Record struct {
	ID   string    `json:"id"` // for a call or an intent, the call's id
	Type Type      `json:"type"`
	Time time.Time `json:"time"`
	*Call
	*Operation
}

// Call is the redacted story of one call.
type Call struct {
	CallID   string   `json:"call_id"`
	Issuer   string   `json:"issuer,omitempty"`
	Agent    string   `json:"agent"`
	User     string   `json:"user"`
	Run      string   `json:"run"`
	Act      []string `json:"act"`
	TokenID  string   `json:"token_id,omitempty"`
	Model    string   `json:"model"`
	Upstream string   `json:"upstream"`
	Tool     string   `json:"tool"`

	Effect  call.Effect    `json:"effect,omitempty"`
	Method  string         `json:"method"`
	Path    string         `json:"path"`
	Query   jsontext.Value `json:"query,omitzero"`
	Headers jsontext.Value `json:"headers,omitzero"`
	Args    jsontext.Value `json:"args"`

	// Decision is sent, replayed, fallback or a problem code.
	Decision      string       `json:"decision"`
	Rule          string       `json:"rule"`
	PolicyVersion string       `json:"policy_version"`
	Outcome       call.Outcome `json:"outcome"`
	Attempts      int          `json:"attempts"`
	// Observed is set in observe mode, and Would is then what enforce would have decided.
	Observed bool   `json:"observed,omitzero"`
	Would    string `json:"would,omitempty"`
	Fallback string `json:"fallback,omitempty"`
	// Guess is set if the call went by retry because of its name, and says why.
	Guess string `json:"guess,omitempty"`
	// Doubtful marks a call that was stopped as a retry, although it may have been meant.
	// When is then the condition that picks its operation out of its route, if it needs one.
	Doubtful bool   `json:"doubtful,omitzero"`
	When     string `json:"when,omitempty"`
	// Action is the id of the first call of the action that this call belongs
	// to, and ActionKey is where the store keeps that action.
	Action    string `json:"action,omitempty"`
	ActionKey string `json:"action_key,omitempty"`
	Approval  string `json:"approval_id,omitempty"`
	// Side is set for a call of the gateway's own, and About is then the call or the
	// action that it concerns.
	Side  call.SideKind `json:"side,omitempty"`
	About string        `json:"about,omitempty"`

	Status     int            `json:"status,omitzero"`
	Result     jsontext.Value `json:"result"`
	Detail     string         `json:"detail,omitempty"`
	Error      string         `json:"error,omitempty"`
	DurationMS float64        `json:"duration_ms"`
}

// Operation is something that an operator asked for.
type Operation struct {
	Operator string `json:"operator"`
	Command  string `json:"command"`
	Target   string `json:"target,omitempty"`
	Reason   string `json:"reason"`
	// Refused says why the command was not carried out.
	Refused string `json:"refused,omitempty"`
}
