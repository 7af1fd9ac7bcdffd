package config

import (
	"time"

	"github.com/toolgw/toolgw/internal/config/expr"
	"github.com/toolgw/toolgw/internal/config/secret"
)

// Approvals holds what all approvals share.
type Approvals struct {
	// MaxPending caps the requests of one agent.
	MaxPending int
}

// Approval says when a tool's calls wait for an operator, and how.
type Approval struct {
	// Asked is set if the tool itself asks for approval, always or When. Otherwise
	// the rest serves the calls for which something else asks.
	Asked   bool
	When    *expr.Condition
	Expires time.Duration
	Watch   *SideCall
}

// Verify says how to find out what became of an unknown action.
type Verify struct {
	SideCall
	Done   *expr.Condition
	NotRun *expr.Condition
	// Result, if set, makes of its answer the result that an undo reads.
	Result *expr.Document
	// After is how long the tool could still be working on an action.
	After time.Duration
	Tries int
}

// SideCall is a call that the gateway makes about another: a Method and a Target
// for HTTP, or a Tool for MCP.
type SideCall struct {
	Method string
	Target *expr.Template
	Tool   string
	Args   *expr.Document
}

// Hook is a receiver of notices.
type Hook struct {
	URL    secret.Text // Slack's is a credential
	Secret []byte      // nil sends no signature
	Slack  bool
	Events []string // empty for all
}
