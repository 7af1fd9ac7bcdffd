package config

import (
	"time"

	"github.com/toolgw/toolgw/internal/config/expr"
)

// Policy is the part of a config that decides calls. Text is that part as YAML, with no
// credential in it, and Version is a digest of Text.
type Policy struct {
	Version string
	Text    string
}

// Rule judges every call, or every answer.
type Rule struct {
	Name    string
	When    *expr.Condition
	Then    Then
	Stage   expr.Stage
	Message string
	// Need says who has to approve, if Then is RequireApproval.
	Need Need
	// Send is set if the gateway sends a call itself once it has that approval.
	Send bool
}

// Then says what a rule does when its condition holds.
type Then string

// The values of then.
const (
	Deny            Then = "deny"
	RequireApproval Then = "require_approval"
	Halt            Then = "halt"
)

// Refuses reports whether the rule stops a call outright, as opposed to asking for
// approval.
func (t Then) Refuses() bool { return t == Deny || t == Halt }

// Allow is a condition that a call must meet. Its Name is UPSTREAM.allow or
// UPSTREAM.TOOL.allow.
type Allow struct {
	Name string
	*expr.Condition
}

// Limit bounds what calls may cost within any window of time.
type Limit struct {
	Name string // UPSTREAM.limits[0] or UPSTREAM.TOOL.limits[0]
	// Counter identifies the limit's counter in the store. It stays the same when max is
	// changed or the limits are reordered, so a reload keeps what was spent.
	Counter string
	Per     []Per
	Window  time.Duration
	Max     float64
	Cost    *expr.Number // nil if every call costs 1
}

// Per says whose calls a limit adds up.
type Per string

// The values of per.
const (
	PerAgent Per = "agent"
	PerUser  Per = "user"
	PerRun   Per = "run"
	PerAll   Per = "all"
)

// Loop stops an agent from sending a write again once the tool has refused it Repeats
// times within Window.
type Loop struct {
	Repeats int // 0 turns the check off
	Window  time.Duration
}

// Concurrency caps the calls that one gateway has open at an upstream.
type Concurrency struct {
	Max   int // 0 for no cap
	Queue int
}
