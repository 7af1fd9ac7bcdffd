package pipeline

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/expr"
	"github.com/toolgw/toolgw/internal/ops/telemetry"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/internal/pipeline/limit"
	"github.com/toolgw/toolgw/internal/pipeline/lock"
	"github.com/toolgw/toolgw/internal/redact"
	"github.com/toolgw/toolgw/internal/store"
)

// finishTime is how long an answer waits for its record to be durable. The
// record is not given up after that.
const finishTime = 3 * time.Second

// flight is one call on its way through the pipeline.
type flight struct {
	*Pipeline
	call   *call.Call
	target Sender
	parser Target
	label  string
	tool   *config.Tool

	variables    *expr.Variables
	judgesAnswer bool
	// waited is set from a wait until the call has been authorized again.
	waited bool
	// would is the first decision that observe mode passed over.
	would, wouldRule string

	// errand is set for a side call.
	errand *errand
	// needs is set for a call that needs approval, and ticket once it has one to use.
	needs      *authz.Need
	ticket     *approval.Ticket
	approvalID string
	ifMatch    string

	lock       *lock.Lock
	receipt    receipt
	leaveQueue func()
	place      limit.Place

	claim     *idempotency.Claim
	action    string
	actionKey string
	// doubtful is as in idempotency.Verdict.
	doubtful bool

	attempts int
	// result is that of the attempt which speaks for the call.
	result call.Result
	// doubt is set once the call, or an earlier one of its action, may have run.
	doubt bool

	// unread says why the tool's failed_when or unknown_when could not be evaluated.
	unread error

	cancel  context.CancelFunc
	unwatch func()
	stopped atomic.Pointer[call.Problem]

	redactor *redact.Redactor
	story    *audit.Call
	span     *telemetry.Span
}

// watch returns a context that also ends when the caller is revoked. Otherwise it
// ends with the request, since a stream outlasts Do.
func (f *flight) watch(ctx context.Context) context.Context {
	ctx, f.cancel = context.WithCancel(ctx)
	f.unwatch = f.Revocations.Watch(f.call, func(problem *call.Problem) {
		if problem.Code == call.Revoked {
			f.stop(problem)
		}
	})
	return ctx
}

// watchStream is the stricter watch on an answer that is being relayed. A gateway
// that has lost its store cannot tell who is revoked, so it ends its streams,
// also one that opens after the loss.
func (f *flight) watchStream() {
	f.unwatch()
	f.unwatch = f.Revocations.Watch(f.call, f.stop)
}

func (f *flight) stop(problem *call.Problem) {
	f.stopped.Store(problem)
	f.cancel()
}

// finish stores the action's result and the call's record, in one round trip.
// If the store cannot take them now, the answer is given all the same.
func (f *flight) finish(ctx context.Context, answer call.Answer) call.Answer {
	if answer = f.judge(ctx, answer); answer.Problem != nil {
		if f.claim != nil && f.claim.InDoubt() && answer.Problem.Outcome == call.NotRun {
			answer.Problem = stillInDoubt(answer.Problem)
		}
		answer.Outcome = answer.Problem.Outcome
	}
	outcome := answer.Outcome // of this call, whatever it is told of its action
	answer = f.unlessOvertaken(ctx, answer)
	f.openReceipt()
	agent := ctx
	left := func() bool { return agent.Err() != nil && f.result.Delivered.IsZero() }
	record, unseen := f.record(answer), left()
	f.Advice.give(f.Log, f.Config, record.Call)
	f.Traffic.Count(record.Decision, record.Attempts)
	audited, consequences := recordCommit(f.Audit, record), f.consequences(record.Call, outcome)
	commit := func(ctx context.Context, with ...store.Write) ([]store.Result, error) {
		return audited(ctx, append(with, consequences...)...)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), finishTime)
	defer cancel()

	// Before the action is freed, so that a twin that takes it over finds room.
	f.refund(ctx, outcome)
	var err error
	if f.claim != nil {
		err = f.claim.Finish(ctx, f.kept(outcome), unseen, commit)
		if answer.OnLoss = f.claim.OnLoss(); answer.OnLoss != nil && err == nil && !unseen && left() {
			err = answer.OnLoss(ctx)
		}
	} else {
		_, err = commit(ctx, f.keepForStale(answer)...)
	}
	if err != nil && f.claim != nil {
		f.Log.Warn("a result is not stored yet; trying on", "call_id", f.call.ID, "error", f.Redactor.Text(err.Error()))
	}
	if answer.Outcome == call.Unknown && f.attempts > 0 {
		f.Verifications.Wake()
	}
	f.measure(record.Call)
	if f.result.Relayed {
		answer.Reply = f.result.Reply
	}
	return answer
}

// kept returns the result as it is stored. An answer that was read whole only to
// be judged may be too large for that.
func (f *flight) kept(outcome call.Outcome) call.Result {
	result := f.result
	// An undo that was refused is sent again when the rollback is.
	result.Outcome, result.Final = outcome, result.Final && f.errand == nil
	if f.refusedInDoubt() { // the agent is not given that answer
		result.Response = nil
	}
	if response := result.Response; response != nil && int64(len(response.Body)) > f.Config.Requests.MaxStored {
		result.Response = &call.Response{Status: response.Status, Partial: true}
	}
	return result
}
