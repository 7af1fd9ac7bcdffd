// Package notify sends webhooks when something needs a person, such as a request for approval or
// an action whose outcome is unknown. Notices are queued in the store, so they survive a crash and
// any replica can deliver them. The package masks nothing: its callers must redact first.
package notify

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/egress"
	"github.com/toolgw/toolgw/internal/share"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/jobs"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// Type says what a notice is about.
type Type string

// The types of notice.
const (
	ApprovalRequested Type = "approval.requested"
	ApprovalDecided   Type = "approval.decided"
	ActionUnknown     Type = "action.unknown"
	ActionDelivered   Type = "action.delivered"
	ActionExpired     Type = "action.expired"
	AgentHalted       Type = "agent.halted"
	BreakerOpened     Type = "breaker.opened"
	StoreLost         Type = "store.lost"
	StoreFilling      Type = "store.filling"
)

const (
	// giveUpAfter is how long a receiver may be dead before a notice is dropped.
	giveUpAfter = 24 * time.Hour
	// longestWait is the longest pause between two tries, and sendTime the time-out of one.
	longestWait = 10 * time.Minute
	sendTime    = 10 * time.Second
)

// Notice is the body of a webhook in the standard format.
type Notice struct {
	Type      Type      `json:"type"`
	Timestamp time.Time `json:"timestamp"`
	Data      Data      `json:"data"`
}

// Data says what happened.
type Data struct {
	// ID names what the notice is about: the approval, the action, the call that halted its
	// agent, the breaker, or the time at which a loss or a filling store was found.
	ID      string `json:"id"`
	Summary string `json:"summary"`
	// Command is what an operator would run next.
	Command string `json:"command,omitempty"`

	ApprovalID  string         `json:"approval_id,omitempty"`
	CallID      string         `json:"call_id,omitempty"`
	Agent       string         `json:"agent,omitempty"`
	User        string         `json:"user,omitempty"`
	Run         string         `json:"run,omitempty"`
	Upstream    string         `json:"upstream,omitempty"`
	Tool        string         `json:"tool,omitempty"`
	Method      string         `json:"method,omitempty"`
	Path        string         `json:"path,omitempty"`
	Rule        string         `json:"rule,omitempty"`
	Args        jsontext.Value `json:"args,omitzero"`
	AgentReason string         `json:"agent_reason,omitempty"`

	// State is that of a request for approval, and StillNeeded says what a pending one lacks.
	State       string `json:"state,omitempty"`
	StillNeeded string `json:"still_needed,omitempty"`
	// Outcome is that of a call which the gateway was to send for its agent. State and Reason then say how that ended.
	Outcome string `json:"outcome,omitempty"`
	// Send is set if the gateway sends a request's call once it is approved.
	Send bool `json:"send,omitzero"`
	// Decision is the kind of an operator's decision on that request, and Reason is the operator's.
	Decision   string `json:"decision,omitempty"`
	DecisionID string `json:"decision_id,omitempty"`
	Operator   string `json:"operator,omitempty"`
	Reason     string `json:"reason,omitempty"`
}

// delivery is one notice on its way to one hook.
type delivery struct {
	ID     string `json:"id"`
	Hook   string `json:"hook"`
	Notice Notice `json:"notice"`
	// Queued is on the store's clock. Format 1 lacks it.
	Queued time.Time `json:"queued,omitzero"`
}

// Holder implements jobs.Job. Each receiver has workers of its own.
func (d delivery) Holder() share.Holder {
	return share.Holder{Agent: share.Agent{Name: d.Notice.Data.Agent}, Upstream: d.Hook}
}

// Notifier queues notices in a store, and delivers them in the background.
type Notifier struct {
	store  store.Store
	keys   *keyring.Keyring
	log    *slog.Logger
	queue  *jobs.Queue[delivery]
	client *http.Client
	hooks  atomic.Pointer[[]config.Hook]
}

// New returns a notifier with no hooks. Run must be running while it is used.
func New(s store.Store, k *keyring.Keyring, log *slog.Logger) *Notifier {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.Proxy = egress.Proxy
	n := &Notifier{store: s, keys: k, log: log, queue: jobs.New[delivery]("notices", giveUpAfter, s, k, log), client: &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       sendTime,
	}}
	n.SetHooks(nil)
	return n
}

// SetHooks replaces the receivers.
func (n *Notifier) SetHooks(hooks []config.Hook) { n.hooks.Store(&hooks) }

// name identifies a hook in the store without revealing its URL, which may be a credential.
func (n *Notifier) name(hook config.Hook) string { return n.keys.Name("hook", hook.URL.Reveal()) }

// Queue returns the writes that queue a notice. Commit them together with the change that the
// notice is about, so that a crash cannot keep one and lose the other. Notices with the same kind,
// data.ID and occasion count as one, so give a new occasion if the same thing happens again.
func (n *Notifier) Queue(kind Type, occasion string, data Data) []store.Write {
	var writes []store.Write
	for _, hook := range *n.hooks.Load() {
		if hook.Events == nil || slices.Contains(hook.Events, string(kind)) {
			d := delivery{Hook: n.name(hook), Queued: n.store.Now().UTC(), Notice: Notice{Type: kind, Timestamp: time.Now().UTC(), Data: data}}
			d.ID = "msg_" + n.keys.Name("notice", d.Hook, string(kind), data.ID, occasion)
			writes = append(writes, n.queue.Add(d.ID, d))
		}
	}
	return writes
}

// Send queues a notice that goes with no other write.
func (n *Notifier) Send(ctx context.Context, kind Type, occasion string, data Data) error {
	writes := n.Queue(kind, occasion, data)
	if writes == nil {
		return nil
	}
	_, err := n.store.Commit(ctx, store.Batch{Writes: writes})
	n.queue.Wake()
	return err
}

// Wake makes Run look for notices now. Call it once the writes from Queue are committed.
func (n *Notifier) Wake() { n.queue.Wake() }

// Stands reports whether a decision was stored in its request for approval.
type Stands func(ctx context.Context, approvalID, decisionID string) (bool, error)

// Run delivers notices until ctx ends. It drops the notice of a decision that does not stand: the
// writes of a batch succeed one by one, so that notice is queued even if the decision lost a race.
func (n *Notifier) Run(ctx context.Context, stands Stands) {
	defer n.client.CloseIdleConnections()
	n.queue.Run(ctx, func(ctx context.Context, d delivery, tries int) time.Duration {
		if data := d.Notice.Data; data.DecisionID != "" {
			switch found, err := stands(ctx, data.ApprovalID, data.DecisionID); {
			case err != nil:
				return backoff(tries)
			case !found:
				return jobs.Finished
			}
		}
		return n.deliver(ctx, d, tries)
	})
}

// deliver is the queue's job. It returns how long to wait before the next try, or jobs.Finished.
func (n *Notifier) deliver(ctx context.Context, d delivery, tries int) time.Duration {
	hooks := *n.hooks.Load()
	err := errNoHook // try again later: during a change of config, another replica may have the hook
	if i := slices.IndexFunc(hooks, func(h config.Hook) bool { return n.name(h) == d.Hook }); i >= 0 {
		err = n.post(ctx, hooks[i], d)
	}
	switch {
	case err == nil:
		return jobs.Finished
	case n.store.Now().Sub(cmp.Or(d.Queued, d.Notice.Timestamp)) > giveUpAfter:
		n.log.Error("a notice could not be delivered for a day, and is dropped", "type", d.Notice.Type, "id", d.Notice.Data.ID, "error", err)
		return jobs.Finished
	case tries == 0:
		n.log.Warn("a notice could not be delivered; trying on", "type", d.Notice.Type, "id", d.Notice.Data.ID, "error", err)
	}
	return backoff(tries)
}

func backoff(tries int) time.Duration {
	return min(500*time.Millisecond<<min(tries, 20), longestWait)
}
