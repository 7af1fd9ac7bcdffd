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

type fileApprovals struct {
	MaxPending field[int]           `yaml:"max_pending" default:"100" min:"1" max:"10000" doc:"The most requests that one agent may have pending."`
	Expires    field[time.Duration] `yaml:"expires" default:"72h" min:"1ms" max:"366d" doc:"How long a request and its decision last, unless its tool says."`
}

type fileApproval struct {
	When    field[string]        `yaml:"when" doc:"The CEL condition under which a call needs approval; always when absent."`
	Expires field[time.Duration] `yaml:"expires" min:"1ms" max:"366d" doc:"How long a request and its decision last."`
	Watch   field[fileSideCall]  `yaml:"watch" doc:"Reads the object that the call acts on, to show it and to notice a change."`
}

type fileSideCall struct {
	Request field[string] `yaml:"request" doc:"For HTTP: a method and a path, with {{ }} in it."`
	Tool    field[string] `yaml:"tool" doc:"For MCP: a tool's name."`
	Args    field[body]   `yaml:"args" doc:"The JSON body or the tool's arguments, with {{ }} in its strings."`
}

type fileVerify struct {
	fileSideCall
	Done   field[string]        `yaml:"done" required:"give the condition on result that shows that the action happened" doc:"The CEL condition that shows that the action happened."`
	NotRun field[string]        `yaml:"not_run" doc:"The CEL condition that shows that it did not."`
	After  field[time.Duration] `yaml:"after" max:"30d" doc:"How long the tool could still be working on it; not_run counts only after that."`
	Result field[body]          `yaml:"result" doc:"What undo reads as result when verify finds the action done, with {{ }} over the answer to verify."`
	Tries  field[int]           `yaml:"tries" default:"10" min:"1" max:"1000" doc:"How often to look before a person is told."`
}

type fileHook struct {
	URL    field[secret.Text] `yaml:"url" required:"give the receiver's URL" doc:"Where notices are posted."`
	Secret field[secret.Text] `yaml:"secret" doc:"Signs each notice as Standard Webhooks says."`
	Format field[string]      `yaml:"format" enum:"standard,slack" doc:"The body's format; slack for hooks.slack.com when absent, else standard."`
	Events list[string]       `yaml:"events" enum:"approval.requested,action.unknown,agent.halted,breaker.opened" doc:"The notices to send; all when absent."`
}
