package config

import (
	"time"

	"github.com/toolgw/toolgw/internal/config/expr"
	"github.com/toolgw/toolgw/internal/config/secret"
)

// Approvals holds what all approvals share.
type Approvals struct {
	// MaxPending is the most requests for approval that one agent may have waiting.
	MaxPending int
}

// Deliveries bounds the queue of writes, in all gateways together.
type Deliveries struct{ MaxQueued, MaxBytes int64 }

// Runs holds what all runs share.
type Runs struct {
	// Keep is how long after a run's last call its answers are kept for a later launch.
	Keep time.Duration
	// MaxKept bounds the bytes of the large answers that are kept for one caller in one run.
	MaxKept int64
}

// Approval says when a tool's calls wait for an operator, and how.
type Approval struct {
	// Asked is set if the tool has the key approval. Its calls then need approval: all of
	// them, or those for which When holds. Expires and Watch also apply when a rule or a
	// repeat is what requires the approval.
	Asked   bool
	When    *expr.Condition
	Expires time.Duration
	Watch   *Watch
	// Need says who has to approve the calls that Asked and When select.
	Need Need
	// Send is set if the gateway sends an approved call itself.
	Send bool
}

// Watch says how to read the object that an approval is bound to.
type Watch struct {
	SideCall
	// Select gives the only part of the object that must not change. With nil, all of it must not.
	Select *expr.Value
}

// Verify says how to find out what became of an unknown action.
type Verify struct {
	SideCall
	Done   *expr.Condition
	NotRun *expr.Condition
	// Result, if it is set, builds from verify's answer the result that the agent gets and
	// an undo reads, in place of the action's own lost answer.
	Result *expr.Document
	// After is how long the tool could still be working on an action.
	After time.Duration
	Tries int
}

// SideCall is a call that the gateway makes about another: a Method and a Target
// for HTTP, or a Tool for MCP.
type SideCall struct {
	// Upstream is empty if the call goes to its tool's own.
	Upstream string
	Method   string
	Target   *expr.Template
	Tool     string
	Args     *expr.Document
	// Headers are filled in with the rest of the call, and stored with it. Credentials are headers too,
	// but are added only as it is sent. Both have canonical names.
	Headers     map[string]*expr.Template
	Credentials map[string]secret.Text
}

// Hook is a webhook that receives notices.
type Hook struct {
	URL    secret.Text // secret, because a Slack webhook's URL is its credential
	Secret []byte      // nil sends no signature
	Slack  bool
	Events []string // empty for all
}
