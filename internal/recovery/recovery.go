// Package recovery looks back at runs and takes them back. It shows a run's steps to its agent
// and to operators, sums runs up, and rolls a run back by sending each write's undo.
//
// It reads what the pipeline has recorded, and sends nothing except through the pipeline.
//
// A run can be long and its records large. So it is first read as steps, which hold no arguments and
// no results. Whatever else is needed is then loaded for one page of steps at a time.
package recovery

import (
	"context"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/internal/recovery/delivery"
	"github.com/toolgw/toolgw/internal/recovery/steps"
	"github.com/toolgw/toolgw/internal/redact"
	"github.com/toolgw/toolgw/internal/share"
)

// Runs is the history of runs, as one config reads it.
type Runs struct {
	Config      *config.Config
	Redactor    *redact.Redactor
	Audit       *audit.Log
	Journal     *journal.Journal
	Steps       *steps.Steps
	Actions     *idempotency.Actions
	Revocations *authz.Revocations
	Approvals   *approval.Approvals
	Deliveries  *delivery.Deliveries
	// DecisionPoint is nil if the config has none.
	DecisionPoint *authz.DecisionPoint
	// SendUndo is pipeline.Pipeline.SendUndo.
	SendUndo func(ctx context.Context, undo journal.Undo, action, run string) (_ call.Answer, callID string)

	// readers counts the agents' reads of journals that are under way.
	readers share.Pool
}

// New returns the runs as a pipeline's config reads them.
func New(p *pipeline.Pipeline) *Runs {
	return &Runs{
		Config: p.Config, Redactor: p.Redactor, Audit: p.Audit, Journal: p.Journal, Steps: p.Steps, Actions: p.Actions,
		Revocations: p.Revocations, Approvals: p.Approvals, Deliveries: p.Deliveries,
		DecisionPoint: p.DecisionPoint, SendUndo: p.SendUndo,
	}
}
