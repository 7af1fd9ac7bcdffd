// Package approval keeps the requests for an operator's approval. A request is bound to one
// caller's exact content, and an approval lets one action be sent. These are its states:
//
//	            ┌─▶ denied
//	pending ────┤                ┌─▶ used (back to approved if nothing ran)
//	   │        └─▶ approved ────┼─▶ outdated: the watched object changed
//	   ▼                         └─▶ unclaimed: no agent came back in time
//	expired
package approval

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// Request is what a list of approvals shows.
type Request struct {
	ID      string    `json:"id"`
	State   State     `json:"state"`
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires"`
	// Rule is the part of the policy that asked.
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

	Operator string    `json:"operator,omitempty"`
	Reason   string    `json:"reason,omitempty"`
	Decided  time.Time `json:"decided,omitzero"`
	// Action is the one that used the approval.
	Action string `json:"action,omitempty"`
}

// Content is what an operator is shown of a call, redacted.
type Content struct {
	Message string         `json:"message,omitempty"`
	Query   jsontext.Value `json:"query,omitzero"`
	Headers jsontext.Value `json:"headers,omitzero"`
	Args    jsontext.Value `json:"args,omitzero"`
	Watched jsontext.Value `json:"watched,omitzero"`
	// Shortened is set if more than secrets was left out of those.
	Shortened bool     `json:"shortened,omitzero"`
	Payments  Payments `json:"payments,omitzero"`

	// Previous is the last request for the same content. If that was outdated or denied,
	// WatchedBefore is the object that its operator saw. If it was used, RanAs is the action that used it.
	Previous      string         `json:"previous,omitempty"`
	WatchedBefore jsontext.Value `json:"watched_before,omitzero"`
	RanAs         string         `json:"ran_as,omitempty"`
}

// Payments lists the payees and amounts in each part of a Content that could not be shown whole.
type Payments struct {
	Query   jsontext.Value `json:"query,omitzero"`
	Args    jsontext.Value `json:"args,omitzero"`
	Watched jsontext.Value `json:"watched,omitzero"`
}
