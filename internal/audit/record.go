// Package audit keeps the signed, hash-chained record of every call and every operator's
// action. It stores what it is given, so callers must redact first.
//
// Each gateway process writes its own chain. A record is one line of JSON that holds its
// number in the chain (seq) and the hash of the line before it. Lines are stored in batches,
// each as one compressed and encrypted entry of a log in the store. The last line of a batch is
// signed. It is called a checkpoint, and through the hashes it covers every line before it.
//
// An index says which batches hold a value. It is built from the stored batches, about a second
// behind them. What it does not cover yet is called the tail, and a search reads that in full.
//
// Two more kinds of record show if something was removed. A chain's head says where the chain
// ends, and the registry lists the chains and what retention has deleted.
package audit

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
)

// Type says what a record is about.
type Type string

// The types of record.
const (
	// TypeCall is a call and the answer that it got.
	TypeCall Type = "call"
	// TypeIntent is a write that was about to be sent, and whose answer was never recorded,
	// for example because the gateway died.
	TypeIntent Type = "intent"
	// TypeOperator is a command of an operator, whether it was carried out or refused.
	TypeOperator Type = "operator"
	// TypeCount stands for several refusals that have no records of their own. Its Call holds
	// only what they have in common.
	TypeCount Type = "count"
)

// Record is one line of the log. Exactly one of Call and Operation is set.
type Record struct {
	ID   string    `json:"id"` // for a call or an intent, the call's id
	Type Type      `json:"type"`
	Time time.Time `json:"time"`
	// Count is how many refusals a record of TypeCount stands for. The first of them came at
	// Since, and the last at Time.
	Count int64     `json:"count,omitzero"`
	Since time.Time `json:"since,omitzero"`
	*Call
	*Operation
	// Appends go to other logs in the commit that stores the record. They are no part of it.
	Appends []store.Append `json:"-"`
	// Uncut has the arguments or the result in full, redacted, if the record keeps only their start. Long
	// strings may be left out. Only keyed digests of their values are stored, for the index.
	Uncut []jsontext.Value `json:"-"`
}

// Call describes one call, with its secrets redacted.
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
	// Key is the idempotency key that the agent sent.
	Key string `json:"idempotency_key,omitempty"`
	// AgentReason is why the agent says that it made the call. Nothing has checked it.
	AgentReason string `json:"agent_reason,omitempty"`

	// Kind is empty for a call to an ordinary tool. The tokens are those that a model call has cost, by its
	// answer. A replay costs none.
	Kind         Kind  `json:"kind,omitempty"`
	InputTokens  int64 `json:"input_tokens,omitzero"`
	OutputTokens int64 `json:"output_tokens,omitzero"`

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
	// Guess is set if the gateway guessed from the call's name that it should be deduplicated
	// by retry. It gives the reason for the guess.
	Guess string `json:"guess,omitempty"`
	// Doubtful marks a call that was stopped as a retry, although the agent may have meant to
	// repeat it. If its route serves several operations, When is a condition that selects this
	// one.
	Doubtful bool   `json:"doubtful,omitzero"`
	When     string `json:"when,omitempty"`
	// Action is the id of the first call of the action that this call belongs
	// to, and ActionKey is where the store keeps that action.
	Action    string `json:"action,omitempty"`
	ActionKey string `json:"action_key,omitempty"`
	// Follows is set for a call that was not sent. It is the call that had last sent the action by then.
	Follows string `json:"follows,omitempty"`
	// Recovered is set if the agent got a result that verify or an operator gave, in place of the tool's lost one.
	Recovered bool   `json:"recovered,omitzero"`
	Approval  string `json:"approval_id,omitempty"`
	// Launch is the life of the agent's process that made the call. Resumed is the call of an earlier
	// launch whose kept answer this one got. Live says why a call of a later launch got no such answer.
	Launch  string `json:"launch,omitempty"`
	Resumed string `json:"resumed,omitempty"`
	Live    string `json:"live,omitempty"`
	// Delivery is set for a call that was told "queued", and for one with which the gateway sent that action. It is
	// the id of the call that was stored.
	Delivery string `json:"delivery_id,omitempty"`
	// Side is set for a call that the gateway made itself, such as a verify or an undo. About
	// is then the id of the call or action that it was made for.
	Side  call.SideKind `json:"side,omitempty"`
	About string        `json:"about,omitempty"`

	Status     int            `json:"status,omitzero"`
	Result     jsontext.Value `json:"result"`
	Detail     string         `json:"detail,omitempty"`
	Error      string         `json:"error,omitempty"`
	DurationMS float64        `json:"duration_ms"`
	// StoreTime is when the call began on the store's clock, in Unix microseconds. Format 1 lacks it.
	StoreTime int64 `json:"store_time,omitzero"`
}

// Operation is something that an operator asked for.
type Operation struct {
	Operator string `json:"operator"`
	Command  string `json:"command"`
	Target   string `json:"target,omitempty"`
	Reason   string `json:"reason"`
	// Resolves is the id of the action that a resolution is about. ResolvedWith is the result that it
	// gave that action, if any, redacted.
	Resolves     string         `json:"resolves,omitempty"`
	ResolvedWith jsontext.Value `json:"resolved_with,omitzero"`
	// Launched is set in the records of a launch's start and end.
	Launched *Launched `json:"launched,omitempty"`
	// Refused says why the command was not carried out.
	Refused string `json:"refused,omitempty"`
	// Subject is what Log.About finds the record by, in place of Target. Only a keyed digest of it
	// is stored, so it need not be redacted.
	Subject string `json:"-"`
}

// Record returns the record of an operation that is asked for now.
func (o Operation) Record() Record {
	return Record{ID: call.NewID("op"), Type: TypeOperator, Time: time.Now().UTC(), Operation: &o}
}
