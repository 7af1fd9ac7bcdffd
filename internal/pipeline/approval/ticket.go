package approval

import (
	"slices"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
)

// Ticket is the stored record of a request, as it was last read.
type Ticket struct {
	Request `json:"request"`
	// Name stands for the caller and the whole content. Older versions did not store it.
	Name   string `json:"name,omitempty"`
	Origin Origin `json:"origin,omitzero"`
	// Identity stands for all wordings of the call, if its tool has a dedupe.identity. Viewer then stands
	// for the only caller to whom another wording shows the content.
	Identity string `json:"identity,omitempty"`
	Viewer   string `json:"viewer,omitempty"`
	// Askers has one entry for each run whose calls share the request, and one for those in no run.
	Askers []Asker `json:"askers,omitempty"`
	// NoticePath is the path as a webhook may show it, which can be less than an operator sees.
	NoticePath string `json:"notice_path,omitempty"`
	// SendRule is the part of the policy that has the gateway send the call.
	SendRule string `json:"send_rule,omitempty"`
	// Size is that of the stored Content and call, in bytes.
	Size int `json:"size,omitzero"`
	// Watched is the digest of the watched object that the operator is shown, or of its selected part.
	Watched string `json:"watched,omitempty"`
	// Changes counts the requests just before this one that were outdated before anyone had decided on them.
	Changes int `json:"changes,omitzero"`
	// Calls with equal content share a request even if their idempotency keys differ. Joined holds
	// the keys of all their actions, and ActionKey is the key of the action that used the approval.
	Joined    []string `json:"joined,omitempty"`
	ActionKey string   `json:"action_key,omitempty"`
	// Spending names the last call that used it. Only that call can give it back.
	Spending string `json:"spending,omitempty"`
	// ToolRefused is set if the approval was last given back because the tool refused its call for good.
	ToolRefused bool `json:"tool_refused,omitzero"`
	// Overtaken is a rollback that came while the approval was used. It takes effect if the approval
	// is given back.
	Overtaken *Decision `json:"overtaken,omitempty"`

	token store.Token
	// written is when the record was last stored.
	written time.Time
}

// Origin is what a revocation can name of a request's first call, beyond what the Request has.
type Origin struct {
	Issuer    string `json:"issuer,omitempty"`
	TokenID   string `json:"token_id,omitempty"`
	Anonymous bool   `json:"anonymous,omitzero"`
	// Run is not redacted, unlike that of the Request.
	Run     string `json:"run,omitempty"`
	Via     string `json:"via,omitempty"`
	ViaTool string `json:"via_tool,omitempty"`
}

// OriginOf returns the origin of a request that a call makes.
func OriginOf(c *call.Call) Origin {
	return Origin{Issuer: c.Caller.Issuer, TokenID: c.Caller.TokenID, Anonymous: c.Caller.Anonymous, Run: c.Run, Via: c.Via, ViaTool: c.ViaTool}
}

// Call returns as much of the request's first call as a revocation can name.
func (t *Ticket) Call() *call.Call {
	o := t.Origin
	return &call.Call{
		Caller: call.Caller{Issuer: o.Issuer, Agent: t.Agent, User: t.User, Chain: t.Act, TokenID: o.TokenID, Anonymous: o.Anonymous},
		Run:    o.Run, Upstream: t.Upstream, Tool: t.Tool, Via: o.Via, ViaTool: o.ViaTool,
	}
}

// Asker is a run that waits for a request.
type Asker struct {
	// Run is redacted, and Digest is the keyed digest of its id. Both are empty for calls in no run.
	Run    string `json:"run,omitempty"`
	Digest string `json:"digest,omitempty"`
	// Time is on the store's clock. The caller was found not to be revoked after that time, so any
	// rollback that has stopped it is later.
	Time time.Time `json:"time"`
}

// fillIn gives a ticket what older versions did not store.
func (t *Ticket) fillIn() {
	if len(t.Needs) == 0 {
		t.Needs = []Need{{Rule: t.Rule, Count: 1}}
	}
	if len(t.Askers) == 0 {
		t.Askers, t.Origin.Run = []Asker{{Run: t.Run, Time: t.Created}}, t.Run
	}
	if len(t.Decisions) == 0 && t.Operator != "" {
		t.Decisions = []Decision{{Kind: Approval, Operator: t.Operator, Reason: t.Reason, Time: t.Decided}}
		if t.State == Denied {
			t.Decisions[0].Kind = Denial
		}
	}
}

// View returns the request as operators see it.
func (t *Ticket) View() Request {
	r, named := t.Request, t.groups()
	r.Decisions = slices.Clone(t.Decisions)
	for i, d := range r.Decisions {
		r.Decisions[i].Aliases = nil
		r.Decisions[i].Groups = slices.DeleteFunc(slices.Clone(d.Groups), func(group string) bool { return !hasName(named, group) })
	}
	if t.State == Pending {
		r.StillNeeded = t.describeMissing()
	}
	return r
}

// Again returns an Asking.Ticket for the same call, with another watched object.
func (t *Ticket) Again(watched, summary string) Ticket {
	r := t.Request
	r.Summary, r.Decisions, r.Operator, r.Reason, r.Decided = summary, nil, "", "", time.Time{}
	r.Delivery = ""
	return Ticket{Request: r, SendRule: t.SendRule, Name: t.Name, Identity: t.Identity, Viewer: t.Viewer, Origin: t.Origin, NoticePath: t.NoticePath, Watched: watched}
}

func (t *Ticket) id() string {
	if t == nil {
		return ""
	}
	return t.ID
}

// rolledBack returns the rollback that withdrew the request, or nil.
func (t *Ticket) rolledBack() *Decision {
	if last := len(t.Decisions) - 1; last >= 0 && t.Decisions[last].Kind == Rollback {
		return &t.Decisions[last]
	}
	return nil
}
