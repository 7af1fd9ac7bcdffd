package pipeline

import (
	"context"
	"fmt"
	"time"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
)

// The decisions of the two records of a Passage.
const (
	DecisionPassed = "passed"
	DecisionClosed = "closed"
)

// Identify authenticates a call's caller, and sets its Caller, Run and Launch.
func (p *Pipeline) Identify(ctx context.Context, c *call.Call) *call.Problem {
	caller, problem := p.Authenticator.AuthenticateCall(ctx, p.Config, c)
	if problem == nil {
		c.SetCaller(caller)
	}
	return problem
}

// RecordRefusal records a request that was refused before it could be given to Do. Like any other
// refusal, it may be only counted.
func (p *Pipeline) RecordRefusal(ctx context.Context, c *call.Call, problem *call.Problem) {
	rec := p.newRecorder(c, Parsed{}, nil)
	rec.unmatched = true
	p.finisher().finish(ctx, rec, refusal(problem))
}

// Passage records a connection that the forward proxy passes on unread. It has one record from before
// its first byte is sent, and one from its end. It holds on to no config, since it may last for days.
type Passage struct {
	call   *call.Call
	latest func() *Pipeline
}

// NewPassage returns the passage of an identified call, unless its caller is revoked or the audit
// log has no room for it. It records nothing.
func NewPassage(ctx context.Context, p *Pipeline, c *call.Call) (*Passage, *call.Problem) {
	if problem := p.auditor().letIn(ctx, p.newRecorder(c, Parsed{}, nil)); problem != nil {
		return nil, problem
	}
	return &Passage{call: c, latest: p.Latest}, nil
}

// Begin stores the first record. Nothing may be sent unless it returns nil.
func (g *Passage) Begin(ctx context.Context) *call.Problem {
	p := g.latest()
	rec := p.newRecorder(g.call, Parsed{}, nil)
	record := rec.record(answered(call.Answer{Outcome: call.Done}))
	record.Decision, record.Attempts = DecisionPassed, 1
	if err := appendInTime(ctx, p.Audit, record); err != nil {
		return unrecordable(err)
	}
	p.Traffic.Count(record.Decision, record.Attempts, record.Outcome)
	rec.measure(p.Metrics, record.Call, attempts{})
	return nil
}

// End stores the second record, with the bytes that went to the host and came from it. cause is why
// the passage was cut short, or nil.
func (g *Passage) End(ctx context.Context, sent, received int64, cause error) {
	p := g.latest()
	record := p.newRecorder(g.call, Parsed{}, nil).record(answered(call.Answer{Outcome: call.Done}))
	record.ID, record.Time = call.NewID("call"), time.Now().UTC()
	record.CallID, record.About, record.StoreTime = record.ID, g.call.ID, p.Audit.StoreTime(record.Time)
	record.Decision, record.Result = DecisionClosed, fmt.Appendf(nil, `{"bytes_sent":%d,"bytes_received":%d}`, sent, received)
	if cause != nil {
		record.Error = p.Redactor.Short(cause.Error())
	}
	_ = appendInTime(ctx, p.Audit, record) // after an error the record stays queued
}

// appendInTime waits up to finishTime for a record to be durable, even if ctx has ended.
func appendInTime(ctx context.Context, log *audit.Log, record audit.Record) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), finishTime)
	defer cancel()
	_, err := log.Append(ctx, record)
	return err
}
