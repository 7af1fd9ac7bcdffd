package pipeline

import (
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/expr"
	"github.com/toolgw/toolgw/internal/recovery/steps"
	"github.com/toolgw/toolgw/internal/redact"
)

// receipt is stored with an action until the action has an outcome. If its gateway dies, the
// receipt gives whoever settles the action what they need: what to give back, where to enter it in
// its run, and the call from which to fill in verify and undo.
type receipt struct {
	Taken taken          `json:",inline"`
	Entry *journal.Entry `json:"entry,omitempty"`
	// Call is kept for a tool with verify or undo.
	Call *keptCall `json:"call,omitempty"`
	// Before is kept for a tool with undo.before.
	Before *reading `json:"before,omitempty"`
	// Step is kept if conditions read the steps of its run.
	Step *steps.Call `json:"step,omitempty"`
}

// keptCall is as much of a call as expressions can read, without its credentials.
type keptCall struct {
	Agent    string            `json:"agent"`
	User     string            `json:"user,omitempty"`
	Run      string            `json:"run,omitempty"`
	Scopes   []string          `json:"scopes,omitempty"`
	Claims   []byte            `json:"claims,omitempty"`
	Owner    string            `json:"owner"`
	Upstream string            `json:"upstream"`
	Tool     string            `json:"tool"`
	Effect   call.Effect       `json:"effect"`
	Method   string            `json:"method"`
	Path     string            `json:"path"`
	Params   map[string]string `json:"params,omitempty"`
	Query    string            `json:"query,omitempty"`
	Header   http.Header       `json:"header,omitempty"`
	Args     []byte            `json:"args,omitempty"`
	Lock     string            `json:"lock,omitempty"`
}

// newReceipt returns the receipt of a write that has taken nothing yet.
func (s *settler) newReceipt(c *call.Call, tool *config.Tool) receipt {
	var r receipt
	if !tool.Exempt {
		r.Entry = s.journalEntry(c)
		r.Step = s.stepKeeper().draft(c, r.Entry)
	}
	if tool.Verify != nil || tool.Undo != nil {
		r.Call = keep(c, s.actions.Caller(c))
	}
	return r
}

// journalEntry returns a call's place in its run, or nil if it has no run.
func (s *settler) journalEntry(c *call.Call) *journal.Entry {
	if c.Run == "" {
		return nil
	}
	return s.journal.NewEntry(c.Run, c.ID, s.actions.ExactCaller(c))
}

func keep(c *call.Call, owner string) *keptCall {
	header := http.Header{}
	for name, values := range c.Header {
		if !redact.IsSecretName(strings.ToLower(name)) {
			header[name] = values
		}
	}
	return &keptCall{
		Agent: c.Caller.Agent, User: c.Caller.User, Run: c.Run, Scopes: c.Caller.Scopes, Claims: c.Caller.Claims, Owner: owner,
		Upstream: c.Upstream, Tool: c.Tool, Effect: c.Effect, Method: c.Method, Path: c.Path, Params: c.Params, Query: c.Query,
		Header: header, Args: c.Body.Args, Lock: c.Lock,
	}
}

func (k *keptCall) call() *call.Call {
	return &call.Call{
		Caller: call.Caller{Agent: k.Agent, User: k.User, Scopes: k.Scopes, Claims: k.Claims}, Run: k.Run,
		Upstream: k.Upstream, Tool: k.Tool, Effect: k.Effect, Method: k.Method, Path: k.Path, Params: k.Params, Query: k.Query,
		Header: k.Header, Body: call.JSONBody(k.Args), Lock: k.Lock,
	}
}

// variables returns what verify and undo can read of the call.
func (k *keptCall) variables() *expr.Variables { return k.hideBody(expr.For(k.call())) }

// withAnswer is variables with a status and a result.
func (k *keptCall) withAnswer(status int, body []byte) *expr.Variables {
	return k.hideBody(expr.For(k.call()).WithAnswer(status, body))
}

// hideBody makes it an error to read the body of a call that had no args. Such a body is not kept,
// and must not pass for an empty one.
func (k *keptCall) hideBody(v *expr.Variables) *expr.Variables {
	if k.Args == nil {
		return v.Without("body")
	}
	return v
}

// tool returns the kept call's tool in a config, or nil if either is gone.
func (k *keptCall) tool(cfg *config.Config) *config.Tool {
	if k == nil || cfg.Upstream(k.Upstream) == nil {
		return nil
	}
	return cfg.Upstream(k.Upstream).Listed(k.Tool)
}

func (r *receipt) encode() []byte {
	if r.Taken.none() && r.Entry == nil && r.Call == nil {
		return nil
	}
	encoded, _ := json.Marshal(r, lenient) // strings, numbers and bytes only
	return encoded
}

// JournalEntry returns the place of a pending or unknown action in its run, or nil.
func JournalEntry(action idempotency.Action) *journal.Entry { return receiptOf(action).Entry }

func receiptOf(action idempotency.Action) receipt { return decodeReceipt(action.Attached) }

func decodeReceipt(attached []byte) (r receipt) {
	_ = json.Unmarshal(attached, &r, lenient) // an action may have none
	return r
}
