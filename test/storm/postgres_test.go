package storm

import (
	"context"
	"fmt"
	"time"
)

// outageAgent makes the calls of the fault that kills PostgreSQL. It is never revoked.
const outageAgent = "agent-of-the-outage"

// postgresFaults apply to a storm whose history moves to PostgreSQL. Each overlaps with any fault of another lane.
var postgresFaults = []faultKind{
	{"PostgreSQL restart", postgresLane, (*storm).killPostgres},
	{"lost commit replies", postgresLane, (*storm).loseCommitReplies},
	{"cut to PostgreSQL", postgresLinkLane, (*storm).cutPostgres},
}

// killPostgres keeps PostgreSQL down until ordinary actions have been carried out without it. A later launch
// meanwhile asks every gateway for an answer that may have moved, or be on its way.
func (s *storm) killPostgres(ctx context.Context, f fault) error {
	inRun := func(tool string, style style) *action {
		return s.newAction(outageAgent, func(a *action) {
			a.upstream, a.tool, a.style, a.run = oneOf(a.random, steadyHTTP, steadyMCP), tool, style, a.name
		})
	}
	resumed := inRun(pay, relaunched)
	if err := s.callUntilSettled(ctx, resumed); err != nil {
		return err
	}
	time.Sleep(f.upTo(2 * lease))

	s.postgres.Kill()
	outage := event{Type: away, Begin: s.history.now()}
	err := s.retry(ctx, []*action{s.newAction(outageAgent), inRun(transfer, chosenKey), inRun(refund, relaunched)})
	for _, g := range s.gateways {
		s.call(ctx, resumed, g, lease/2)
	}
	time.Sleep(f.upTo(lease / 2))
	s.history.add(outage)
	s.postgres.Restart()
	if err != nil {
		return fmt.Errorf("while PostgreSQL was away: %w", err)
	}
	return nil
}

// loseCommitReplies breaks connections once PostgreSQL has committed, so that a gateway cannot know that it has.
func (s *storm) loseCommitReplies(ctx context.Context, f fault) error {
	broken := &linkFault{lose: true}
	broken.onlyHits.Store(true)
	for _, g := range s.gateways {
		g.postgresProxy.faults[fromServer].Store(broken)
		defer g.postgresProxy.faults[fromServer].Store(nil)
	}
	time.Sleep(f.upTo(lease))
	return broken.awaitHit(ctx)
}

// cutPostgres holds back what one gateway sends, from a commit on. Its transaction keeps its locks while the other
// gateways go on, and is committed late.
func (s *storm) cutPostgres(ctx context.Context, f fault) error {
	broken := &linkFault{healed: make(chan struct{})}
	broken.onlyHits.Store(true)
	link := &s.gateways[f.gateway].postgresProxy.faults[toServer]
	link.Store(broken)
	defer close(broken.healed)
	defer link.Store(nil)
	if err := broken.awaitHit(ctx); err != nil {
		return err
	}
	broken.onlyHits.Store(false)
	time.Sleep(lease + f.upTo(lease*3/2))
	return nil
}
