package authz

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/redact"
)

const (
	evaluationPath = "/access/v1/evaluation"
	authZENRule    = "authzen"
	cachedPermits  = 16384
	maxReasonRunes = 300
)

// DecisionPoint asks an AuthZEN server about calls. A nil one permits them all.
// It is safe for concurrent use.
type DecisionPoint struct {
	remote   *remote
	redactor *redact.Redactor
	window   time.Duration
	permits  *lru.Cache[digest, time.Time] // when each cached permit expires
	outage   outage
}

// NewDecisionPoint returns nil for a nil config.
func NewDecisionPoint(cfg *config.AuthZEN, r *redact.Redactor) *DecisionPoint {
	if cfg == nil {
		return nil
	}
	header := http.Header{"Content-Type": {"application/json"}}
	for name, value := range cfg.Headers {
		header.Set(name, value.Reveal())
	}
	permits, _ := lru.New[digest, time.Time](cachedPermits) // fails only for a size below one
	return &DecisionPoint{
		remote:   newRemote(cfg.URL+evaluationPath, header, cfg.TLS, cfg.Timeout),
		redactor: r, window: cfg.Cache, permits: permits,
	}
}

// Ask returns nil if the decision point permits a call, and otherwise the problem.
func (d *DecisionPoint) Ask(ctx context.Context, c *call.Call, tool *config.Tool) *call.Problem {
	if d == nil {
		return nil
	}
	problem := d.ask(ctx, c, tool)
	if problem != nil {
		problem.Rule = authZENRule
	}
	return problem
}

// Close releases its connections.
func (d *DecisionPoint) Close() {
	if d != nil {
		d.remote.close()
	}
}

func (d *DecisionPoint) ask(ctx context.Context, c *call.Call, tool *config.Tool) *call.Problem {
	redactor := d.redactor.With(c.Credential.Token)
	e, problem := newEvaluation(c, tool, redactor)
	if problem != nil {
		return problem
	}
	asked := time.Now()
	var id digest
	if d.window > 0 {
		id = digestOf(string(e.encode()))
		if until, ok := d.permits.Get(id); ok && asked.Before(until) {
			return nil
		}
	}
	e.Context = evaluationContext{CallID: c.ID, Time: asked.UTC()}
	answer, err := d.remote.ask(ctx, e.encode())
	d.outage.note(err)
	if err != nil {
		return call.CannotAsk("its decision point", fmt.Errorf("the decision point: %w", err))
	}
	if problem = readDecision(answer, redactor); problem == nil && d.window > 0 {
		d.permits.Add(id, asked.Add(d.window))
	}
	return problem
}

// readDecision returns nil only if the answer's decision is the JSON value true.
func readDecision(answer []byte, r *redact.Redactor) *call.Problem {
	var verdict struct {
		Decision *bool          `json:"decision"`
		Context  jsontext.Value `json:"context"`
	}
	if json.Unmarshal(answer, &verdict) != nil || verdict.Decision == nil {
		return call.CannotAsk("its decision point", errors.New(`the decision point's answer is not JSON with a boolean "decision"`))
	}
	if *verdict.Decision {
		return nil
	}
	var reasons claims
	_ = json.Unmarshal(verdict.Context, &reasons) // the call is denied even if the reasons cannot be read
	problem := call.Refuse(call.Denied, "This call was not sent, because the gateway's decision point does not allow it. Do not send it again.")
	if reason := readReason(reasons["reason_user"], r); reason != "" {
		problem.Detail += " The reason given: " + reason
	}
	if reason := cmp.Or(readReason(reasons["reason_admin"], r), readReason(reasons["reason"], r)); reason != "" {
		problem.Cause = errors.New(reason)
	}
	return problem
}

// readReason returns a reason as one short, redacted line. The value may be a string, or an
// object of strings keyed by language or by status, as in AuthZEN's examples. Of an object it
// takes "en", or else the first key.
func readReason(value jsontext.Value, r *redact.Redactor) string {
	var text string
	var texts map[string]string
	if json.Unmarshal(value, &text) != nil && json.Unmarshal(value, &texts) == nil && len(texts) > 0 {
		text = cmp.Or(texts["en"], texts[slices.Min(slices.Collect(maps.Keys(texts)))])
	}
	return fmt.Sprintf("%.*s", maxReasonRunes, strings.Join(strings.Fields(r.Text(text)), " "))
}
