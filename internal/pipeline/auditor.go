package pipeline

import (
	"cmp"
	"context"
	"errors"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
)

// auditor lets in only the calls that can be recorded, and stores their records.
type auditor struct {
	log         *audit.Log
	revocations *authz.Revocations
}

func (p *Pipeline) auditor() auditor { return auditor{p.Audit, p.Revocations} }

// letIn refuses a call that the audit log has no room for, or whose caller is revoked. A call that
// passes gets a record of its own, whatever happens to it later.
func (a auditor) letIn(ctx context.Context, rec *recorder) *call.Problem {
	c := rec.call
	err := a.log.AwaitRoom(ctx, c.Caller.Agent, c.Upstream)
	if failure := a.log.Err(); failure != nil { // asking about revocations would only make the call wait
		return unrecordable(failure)
	}
	// A revoked caller is told so even if there is no room, because it must not try again.
	problem := cmp.Or(a.revocations.Check(ctx, c), unrecordable(err))
	rec.hasRoom = problem == nil
	return problem
}

// checkRoom refuses an agent's call if the store has become full since the call was let in.
func (a auditor) checkRoom(access *access) *call.Problem {
	if access.isSide() {
		return nil
	}
	return unrecordable(a.log.Room())
}

// unrecordable returns the problem for an error of the audit log, or nil for none.
func unrecordable(err error) *call.Problem {
	switch {
	case err == nil:
		return nil
	case !errors.Is(err, store.ErrFull) && !errors.Is(err, audit.ErrFull):
		return call.CannotAsk("its store", err)
	}
	p := call.Refuse(call.Unavailable, "This call was not sent, because the gateway has no room to record it. "+
		"That says nothing of any earlier try. Wait a moment and send the same call again.")
	p.Cause = err
	return p
}

// commit returns the Commit that audits a call's record.
func (a auditor) commit(rec *recorder, record audit.Record) idempotency.Commit {
	return func(ctx context.Context, with ...store.Write) ([]store.Result, error) {
		if rec.hasRoom || rec.side != nil {
			return a.log.Append(ctx, record, with...)
		}
		// The decision does not show every revoked caller, since a malformed call is refused first.
		noAccess := rec.call.Caller.Agent == "" || a.revocations.Covers(rec.call)
		return a.log.AppendRefusal(ctx, audit.Refusal{Record: record, NoAccess: noAccess}, with...)
	}
}
