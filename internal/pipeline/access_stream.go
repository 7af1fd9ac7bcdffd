package pipeline

import (
	"context"
	"time"

	"github.com/toolgw/toolgw/internal/call"
)

// carrierPoll is how often a stream that has lost the store looks whether it is still needed.
const carrierPoll = 100 * time.Millisecond

// watchStream makes the watch stricter, for a read whose answer is being relayed. A gateway that
// has lost its store cannot tell who is revoked, so it then ends the stream too.
//
// That is never done to the answer of a write, which has happened and cannot be fetched again: it
// ends only for a revocation that the gateway knows of. carriesWrite is as in Attempt.Live, and
// agent is the context that watch returned.
func (a *access) watchStream(agent context.Context, carriesWrite func() bool) {
	if a.call.Effect != call.Read {
		return
	}
	a.stopWatching()
	a.stopWatching = a.revocations.Watch(a.call, func(problem *call.Problem) {
		if problem.Code == call.Revoked || carriesWrite == nil || !carriesWrite() {
			a.lose(problem)
			return
		}
		go a.checkAfterWrites(agent, carriesWrite)
	})
}

// checkAfterWrites ends a stream if the store is still lost once its writes have their answers.
// It returns early if the store comes back, since the watch then reports the next loss.
func (a *access) checkAfterWrites(agent context.Context, carriesWrite func() bool) {
	for {
		select {
		case <-time.After(carrierPoll):
		case <-agent.Done():
			return
		}
		problem := a.revocations.Check(agent, a.call)
		if problem == nil || agent.Err() != nil {
			return
		}
		if !carriesWrite() {
			a.lose(problem)
			return
		}
	}
}
