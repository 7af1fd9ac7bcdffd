package recovery

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/recovery/delivery"
	"github.com/toolgw/toolgw/internal/store"
)

func askDeliveries(ctx context.Context, rs *Runs, page []standing) error {
	some := where(page, func(s *standing) bool { return s.delivery != "" || leftToGateway(s.decision) })
	if some == nil {
		return nil
	}
	ids := each(some, func(s *standing) string { return cmp.Or(s.delivery, s.id) })
	found, err := rs.Deliveries.GetAll(ctx, ids)
	for i, s := range some {
		d := found[ids[i]]
		s.kept = d
		if d != nil && leftToGateway(s.decision) && d.State != delivery.Dropped {
			s.of = idempotency.Ref{Key: cmp.Or(d.ActionKey, s.actionKey), ID: cmp.Or(d.Action, s.action)}
			s.now, s.unsure = d.Outcome, isOpen(d.Outcome) && s.of.ID != ""
		}
	}
	return err
}

func askActions(ctx context.Context, rs *Runs, page []standing) error {
	wanted := where(page, func(s *standing) bool { return s.unsure || s.of.ID != "" && s.sent && s.now != call.Done })
	for some := range slices.Chunk(wanted, actionsAtOnce) {
		actions, err := rs.Actions.FindAll(ctx, each(some, func(s *standing) idempotency.Ref { return s.of }))
		if err != nil {
			return err
		}
		for i, action := range actions {
			s := some[i]
			// A resend may be refused although an earlier attempt ran, which a resolution then shows.
			resolved := action.Outcome == call.Done && action.Response == nil && action.SentBy == s.id
			if s.unsure && action.Outcome != "" || resolved {
				s.now, s.unsure = action.Outcome, false
			}
		}
	}
	return nil
}

func askNotes(ctx context.Context, rs *Runs, page []standing) error {
	some := where(page, func(s *standing) bool {
		return s.of.ID != "" && (s.now == call.Done || isOpen(s.now) || s.sent || s.open())
	})
	if some == nil {
		return nil
	}
	notes, err := rs.Journal.Notes(ctx, each(some, func(s *standing) string { return s.of.ID }))
	if errors.Is(err, store.ErrHistoryAway) {
		return errors.Join(err, askLiveNotes(ctx, rs, some))
	} else if err != nil {
		return err
	}
	for i, s := range some {
		s.Notes = notes[i]
		if s.now == call.NotRun && s.Resolved == call.Failed { // its task has failed, which freed the action
			s.now = call.Failed
		}
	}
	return nil
}

// askLiveNotes reads the notes that never move to PostgreSQL, so that a list is mostly right while that is away.
func askLiveNotes(ctx context.Context, rs *Runs, steps []*standing) (err error) {
	for _, s := range steps {
		if s.Notes, err = rs.Journal.LiveNotes(ctx, s.of.ID); err != nil {
			return err
		}
		if s.unsure {
			s.now = cmp.Or(s.Resolved, s.now)
		}
	}
	return nil
}

// askFirstCalls settles the steps whose action is no longer remembered. An action that ended with its first call has
// no note, although other calls may have been told that it was in progress.
func askFirstCalls(ctx context.Context, rs *Runs, page []standing) (err error) {
	var first map[string]audit.Record
	if later := where(page, func(s *standing) bool { return s.unsure && s.of.ID != s.id && s.Resolved != call.Done }); later != nil {
		if first, err = rs.Audit.FindAll(ctx, each(later, func(s *standing) string { return s.of.ID })); err != nil {
			return err
		}
	}
	for _, s := range where(page, func(s *standing) bool { return s.unsure }) {
		s.now = cmp.Or(s.Resolved, call.Unknown)
		// A first call that did not succeed says nothing of a later one that was sent.
		if r := first[s.of.ID]; r.Call != nil && (r.Outcome == call.Done || s.Resolved == "" && !s.sent && !isOpen(r.Outcome)) {
			s.now = r.Outcome
		}
		s.unsure = s.now == call.Unknown
	}
	return nil
}

// askResolutions takes a read for each step that it asks about. Those are few, because an unknown write is
// remembered until it is resolved. A decision that came too late is in the log too, so all must agree.
func askResolutions(ctx context.Context, rs *Runs, page []standing) error {
	for _, s := range where(page, func(s *standing) bool { return s.unsure && s.write }) {
		decided := map[call.Outcome]bool{}
		for r, err := range rs.Audit.About(ctx, s.of.ID) {
			if err != nil {
				return err
			}
			if outcome := pipeline.ResolvedAs(r); outcome != "" {
				decided[outcome], s.now = true, outcome
			}
		}
		if len(decided) > 1 {
			s.now = call.Unknown
		}
	}
	return nil
}
