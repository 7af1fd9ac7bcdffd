package gateway

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/store"
)

// readyTime is how long /readyz waits for its checks.
const readyTime = 2 * time.Second

// readiness checks everything that every call needs. It leaves out the upstreams: if one failing
// tool made the gateway unready, agents would lose all the other tools too.
type readiness struct {
	draining func() bool
	store    store.Store
	pipeline *pipeline.Pipeline
}

// unready returns why every call would be refused now, or "". The causes are fixed sentences,
// because /readyz needs no token and an error may name an address.
func (r readiness) unready(ctx context.Context) string {
	if r.draining() {
		return "shutting down"
	}
	ctx, cancel := context.WithTimeout(ctx, readyTime)
	defer cancel()
	// The checks run together, so that a slow one leaves the others their time. The first that
	// fails is named, because it may be why the later ones do.
	checks := []func(context.Context) string{r.checkStore, r.checkRevocations, r.checkAuditQueue, r.checkDecisionPoint}
	causes := make([]string, len(checks))
	var running sync.WaitGroup
	for i, check := range checks {
		running.Go(func() { causes[i] = check(ctx) })
	}
	running.Wait()
	return cmp.Or(causes...)
}

func (r readiness) checkStore(ctx context.Context) string {
	switch err := cmp.Or(r.store.Ping(ctx), r.pipeline.Audit.Err(), r.store.Room()); {
	case errors.Is(err, store.ErrFull):
		return "the store is full"
	case err != nil:
		return "the store is not available"
	}
	if err := r.pipeline.Loss.Err(); err != nil {
		return err.Error()
	}
	return ""
}

func (r readiness) checkRevocations(ctx context.Context) string {
	if r.pipeline.Revocations.Ready(ctx) != nil {
		return "the store does not confirm the revocations in time"
	}
	return ""
}

// checkAuditQueue asks as an agent that has nothing queued, so that one agent's backlog does not
// make the gateway unready for the others.
func (r readiness) checkAuditQueue(ctx context.Context) string {
	if errors.Is(r.pipeline.Audit.AwaitRoom(ctx, "/readyz", ""), audit.ErrFull) {
		return "the audit log's queue is full"
	}
	return ""
}

// checkDecisionPoint passes if an upstream is in observe mode, whose calls are sent without a decision.
func (r readiness) checkDecisionPoint(ctx context.Context) string {
	observed := slices.ContainsFunc(r.pipeline.Config.Upstreams, func(u *config.Upstream) bool { return u.Observe })
	if !observed && r.pipeline.DecisionPoint.Ready(ctx) != nil {
		return "the decision point does not answer"
	}
	return ""
}
