package storm

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/toolgw/toolgw/internal/call"
)

// perform carries out an action as a badly behaved agent would. It may retry after a success.
func (s *storm) perform(ctx context.Context, a *action) error {
	switch {
	case a.tool == notify:
		return s.queueTwo(ctx, a)
	case a.tool == payout:
		return s.askAndLeave(ctx, a)
	case a.hasLaunches():
		s.race(ctx, a)
		return s.callAsOldLaunch(ctx, a)
	case a.style == madeUpKey:
		s.raceMadeUpKeys(ctx, a)
	case s.race(ctx, a) == call.Done && a.random.IntN(10) > 0:
		return nil
	}
	return s.callUntilSettled(ctx, a)
}

// race may send the same call to two or three gateways at once, and hang up early on any of them. It returns the
// outcome of the first.
func (s *storm) race(ctx context.Context, a *action) call.Outcome {
	twins, first := 1, a.random.IntN(len(s.gateways))
	if a.random.IntN(5) == 0 {
		twins = 2 + a.random.IntN(2)
	}
	var racing sync.WaitGroup
	outcomes := make([]call.Outcome, twins)
	for i := range twins {
		wait := lease / 2
		if a.random.IntN(10) == 0 {
			wait = time.Duration(a.random.Int64N(int64(longestWork)))
		}
		racing.Go(func() { outcomes[i] = s.call(ctx, a, s.gateways[(first+i)%len(s.gateways)], wait).Outcome })
	}
	racing.Wait()
	return outcomes[0]
}

// raceMadeUpKeys calls every gateway at once, each with a key of its own. Such calls are one action
// only until the agent has its answer, so the tool keeps that back until all the others have ended.
// Later retries use the key of the call that ran.
func (s *storm) raceMadeUpKeys(ctx context.Context, a *action) {
	ran, release := s.tool.keepAnswer(a.name)
	var racing sync.WaitGroup
	ended, waiting := make(chan string, len(s.gateways)), map[string]bool{}
	for _, g := range s.gateways {
		waiting[g.name] = true
		racing.Go(func() { s.call(ctx, a, g, patience); ended <- g.name })
	}
	keyOf := a.name
	for len(waiting) > 0 {
		select {
		case gateway := <-ended:
			delete(waiting, gateway)
		case keyOf = <-ran:
			delete(waiting, gatewayOf(keyOf))
		}
	}
	release()
	racing.Wait()
	a.keyOf = keyOf
}

// callUntilSettled calls random gateways until the outcome is done or unknown, or the write is queued, and has
// an operator approve what needs it. It waits longer for each answer than for the one before.
//
// An action for the unreachable upstream is given up when it is refused, for whatever reason. So no
// retry can tidy up what that call has left behind.
func (s *storm) callUntilSettled(ctx context.Context, a *action) error {
	wait := lease
	return keepTrying(ctx, "action "+a.name, func(ctx context.Context) error {
		e := s.call(ctx, a, oneOf(a.random, s.gateways...), wait)
		a.lastOutcome, a.lastLaunch = e.Outcome, e.Launch
		switch {
		case e.Code == call.ApprovalPending:
			if err := s.approve(ctx, a, e.ApprovalID); err != nil {
				return err
			}
		case e.Outcome == call.Done, e.Outcome == call.Unknown, e.Code == call.Queued, e.Outcome == call.NotRun && a.upstream == unreachable:
			return nil
		}
		wait += lease / 2
		return fmt.Errorf("its outcome is %q: %s%s", e.Outcome, e.detail, e.Error)
	})
}

// call makes one call, unless the gateway is down, and adds it to the history.
func (s *storm) call(ctx context.Context, a *action, g *gateway, wait time.Duration) event {
	e := s.send(ctx, a, g, wait)
	if e.Type == called {
		s.history.add(e)
	}
	return e
}

// send makes one call, and hangs up after wait. It returns an empty event if the gateway is down.
func (s *storm) send(ctx context.Context, a *action, g *gateway, wait time.Duration) event {
	at := g.serving.Load()
	if at == nil {
		return event{}
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	n := a.calls.Add(1)
	e := event{
		Type: called, Begin: s.history.now(), Action: a.name, Agent: a.agent, Gateway: g.name,
		Upstream: a.upstream.name, Kind: a.kind(), Needs: a.needs(), Call: fmt.Sprintf("%s.%d@%s", a.name, n, g.name),
		Launch: a.launch(n), Note: a.note(n), After: a.after,
	}
	if err := s.exchange(ctx, a, at.agents, &e); err != nil {
		e.Error = err.Error()
	}
	return e
}

func gatewayOf(callName string) string {
	_, gateway, _ := strings.Cut(callName, "@")
	return gateway
}
