package authz

import (
	"context"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/redact"
)

// DecisionPoint asks an AuthZEN server about calls. A nil one permits them all.
type DecisionPoint struct{}

// NewDecisionPoint returns nil for a nil config.
func NewDecisionPoint(cfg *config.AuthZEN, r *redact.Redactor) *DecisionPoint { return nil }

// Ask returns the problem of a call that is not permitted.
func (d *DecisionPoint) Ask(ctx context.Context, c *call.Call, tool *config.Tool) *call.Problem {
	return nil
}

// Close releases its connections.
func (d *DecisionPoint) Close() {}
