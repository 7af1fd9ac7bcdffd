package pipeline

import (
	"cmp"
	"context"
	"time"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/internal/store"
)

// This file connects approval.Steps, which remembers a run's done steps while the run waits for an
// approval, to the places where an action becomes done or is found to be.

// stepWindow returns a time that is no shorter than the window of a tool's actions, in microseconds.
func stepWindow(tool *config.Tool) int64 { return max(tool.Dedupe.Window, 24*time.Hour).Microseconds() }

// doneStep returns the step of a call that has done its action or found it done, and otherwise nil.
func (s *settler) doneStep(rec *recorder, end ending) *approval.Step {
	c, claim := rec.call, end.held.claim
	if c.Run == "" || rec.side != nil || rec.action == "" || end.outcome != call.Done {
		return nil
	}
	// An idempotent call with no key is sent again anyway.
	if claim != nil && (!claim.Remembered() || !claim.Lasting() && c.Effect != call.Write) {
		return nil
	}
	return &approval.Step{Run: s.journal.Name(c.Run), Key: rec.actionKey, Action: rec.action, Window: stepWindow(rec.tool)}
}

// withStep returns a Commit that also adds a step to its run. That costs further round trips only
// if the run has asked for an approval. step may be nil.
func (s *settler) withStep(commit idempotency.Commit, step *approval.Step) idempotency.Commit {
	if step == nil {
		return commit
	}
	steps := s.approvals.Steps
	keep := func(ctx context.Context) error { return steps.KeepIfWaiting(ctx, *step) }
	return func(ctx context.Context, with ...store.Write) ([]store.Result, error) {
		with = append(with, steps.Add(*step)...)
		results, err := commit(ctx, with...)
		if err != nil || results[len(with)-1].Current.Exists() && keep(ctx) != nil {
			// While the audit log fails, the step's result is still in its queue.
			s.actions.Postpone(func(ctx context.Context) error { return cmp.Or(s.audit.Err(), keep(ctx)) })
		}
		return results, err
	}
}
