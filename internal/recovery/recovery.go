// Package recovery looks back at runs and takes them back. It shows a run's steps to its agent
// and to operators, sums runs up, and rolls a run back by sending each write's undo.
//
// It reads what the pipeline has recorded, and sends nothing except through the pipeline.
package recovery

import (
	"context"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/redact"
)

// Runs is the history of runs, as one config reads it.
type Runs struct {
	Config      *config.Config
	Redactor    *redact.Redactor
	Audit       *audit.Log
	Journal     *journal.Journal
	Actions     *idempotency.Actions
	Revocations *authz.Revocations
	// SendUndo is pipeline.Pipeline.SendUndo.
	SendUndo func(ctx context.Context, undo journal.Undo, action, run string) (_ call.Answer, callID string)
}
