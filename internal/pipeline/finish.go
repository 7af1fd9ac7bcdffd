package pipeline

import (
	"context"
	"slices"
	"time"

	"github.com/toolgw/toolgw/breaker"
	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/ops/telemetry"
	"github.com/toolgw/toolgw/internal/ops/traffic"
	"github.com/toolgw/toolgw/internal/pipeline/limit"
	"github.com/toolgw/toolgw/internal/store"
)

// finishTime is how long an answer waits for its record to be durable. After that the answer is
// given, and the record stays queued.
const finishTime = 3 * time.Second

// finisher ends calls: it stores what has become of them, and counts them.
type finisher struct {
	settler *settler
	auditor auditor
	verify  verifyWait
	stale   *breaker.Stale
	advice  *Advice
	traffic *traffic.Counter
	metrics *telemetry.Metrics
}

func (p *Pipeline) finisher() finisher {
	return finisher{p.settler(), p.auditor(), p.verifyWait(), p.Stale, p.Advice, p.Traffic, p.Metrics}
}

// finish stores the call's record and its action's result in one round trip, and returns the
// answer. If the store cannot take them now, the answer is given all the same. agent ends when the
// agent hangs up, which does not stop the storing.
func (f finisher) finish(agent context.Context, rec *recorder, end ending) call.Answer {
	if rec.delivery != nil && !rec.delivery.judge(rec, end) {
		return putBack(agent, f.settler, end)
	}
	if rec.side != nil && rec.side.forDelivery && whyItWaits(end) != "" {
		return end.answer
	}
	record := rec.record(end)
	end.answer.OnLoss = f.store(agent, rec, record, end)
	return f.give(rec, record, end)
}

// store is the first half of finish. It returns the answer's OnLoss.
func (f finisher) store(agent context.Context, rec *recorder, record audit.Record, end ending) func(context.Context) error {
	s := f.settler
	writes := slices.Concat(f.enterCall(rec, record, end), s.followUps(record.Call, rec.tool, end), s.notesOn(record.Call), end.sent.kept, rec.launch.keep(agent, end))
	step := s.stepKeeper().ended(rec, end)
	record.Appends = step.Appends
	commit := alongWith(f.auditor.commit(rec, record), append(writes, step.Writes...)...)
	awaitStoring(limit.RoomIn(agent), end, s.audit.Err() == nil)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(agent), finishTime)
	defer cancel()

	commit = s.withStep(alongWith(commit, s.release(ctx, end)...), s.doneStep(rec, end))
	if end.held.claim == nil {
		_, _ = commit(ctx, f.keepForStale(rec, end)...) // after an error the record stays queued
		return nil
	}
	onLoss := f.finishWrite(ctx, agent, rec, end, commit)
	if end.outcome == call.Unknown && end.sent.count > 0 {
		s.verifications.Wake()
	}
	return onLoss
}

// enterCall returns the writes that add a call which has ended to its run's journal.
func (f finisher) enterCall(rec *recorder, record audit.Record, end ending) []store.Write {
	entry := end.held.receipt.Entry
	if entry == nil && rec.isStep() { // only a write that got as far as its claim has one already
		entry = f.settler.journalEntry(rec.call)
		end.held.receipt.Entry = entry
	}
	if entry != nil && end.answer.Response != nil {
		entry.Size = len(end.answer.Response.Body)
	}
	return append(f.settler.enter(entry, record.Call), f.settler.keepRunID(entry, rec.call.Run, record.Run)...)
}

// give is the second half of finish. It counts a call whose record is stored, and returns its answer.
func (f finisher) give(rec *recorder, record audit.Record, end ending) call.Answer {
	f.advice.give(f.settler.log, f.settler.config, record.Call)
	f.traffic.Count(record.Decision, record.Attempts, record.Outcome)
	rec.measure(f.metrics, record.Call, end.sent)
	if end.sent.last.Relayed { // whatever the answer is now, the adapter has a stream to end
		end.answer.Reply = end.sent.last.Reply
	}
	return end.answer
}

// finishWrite ends a write's claim with its result. It returns the function that marks the answer
// as lost, if that matters to the action: the retry of an agent that never got it must be replayed.
func (f finisher) finishWrite(ctx, agent context.Context, rec *recorder, end ending, commit idempotency.Commit) func(context.Context) error {
	left := func() bool { return agent.Err() != nil && end.sent.last.Delivered.IsZero() }
	unseen := end.heldBack || rec.delivery != nil || left()
	err := end.held.claim.Finish(ctx, storedResult(rec, end, f.settler.config.Requests.MaxStored), unseen, commit)
	onLoss := end.held.claim.OnLoss()
	if err == nil && onLoss != nil && !unseen && left() { // the agent left while the result was being stored
		err = onLoss(ctx)
	}
	if err != nil {
		f.settler.log.Warn("a result is not stored yet; trying on", "call_id", rec.call.ID, "error", f.settler.redactor.Text(err.Error()))
	}
	return onLoss
}

// keepForStale returns the write that saves a read's answer for a later stale fallback, if any.
func (f finisher) keepForStale(rec *recorder, end ending) []store.Write {
	if end.sent.count == 0 || end.answer.Problem != nil || end.answer.Fallback != "" {
		return nil
	}
	name := func() string { return staleName(f.settler.actions, rec.call, rec.tool) }
	return f.stale.Keep(rec.tool, name, storedResult(rec, end, f.settler.config.Requests.MaxStored))
}

// storedResult returns a call's result as it is kept for replays.
func storedResult(rec *recorder, end ending, maxStored int64) call.Result {
	result := end.sent.last
	result.Outcome, result.Reply = end.outcome, nil
	if rec.side != nil { // a refused undo is not replayed, but sent again by the next rollback
		result.Final = false
	}
	switch response := result.Response; {
	case end.sent.resendRefused() && !rec.observer.on: // the agent was not given it as the action's answer
		result.Response = nil
	case response != nil && int64(len(response.Body)) > maxStored: // it was read whole only to be judged
		result.Response = &call.Response{Status: response.Status, Partial: true}
	}
	return result
}
