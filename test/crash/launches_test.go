package crash

import (
	"fmt"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/test/rig"
)

// launch is one life of the agent.
type launch struct {
	*simulation
	number int
}

func (s *simulation) newLaunch() launch {
	s.launches++
	return launch{s, s.launches}
}

// refunding is an attempt at the refund, with a note that a model has worded.
func (l launch) refunding(note, key string) attempt {
	worded := refund
	worded.note = note
	send := l.calling(worded, key, "Toolgw-Run: "+runID, fmt.Sprint("Toolgw-Launch: launch-", l.number))
	return func(g *rig.Gateway) answer {
		madeBefore := len(effectsOf(refund, l.ledger())) > 0
		got := send(g)
		// These say that one call did not run. They say nothing of the refund, which another launch may have made.
		if got.code == call.Diverged || got.code == call.Revoked || got.code == call.Unavailable && madeBefore {
			got.outcome = ""
		}
		return got
	}
}

// randomKey differs in each launch, so the action's key cannot stop a second refund.
func (l launch) randomKey() string {
	return fmt.Sprintf("3f2b8c1e-7a4d-4e9b-a6c5-d81f90b2%04x", l.number)
}

// resumedWrite has a launch that ends after one call, whatever the answer, and a new one that asks again.
var resumedWrite = scenario{
	name: "launch", timeout: "20s", hold: "1s", goal: refund,
	act: func(s *simulation) {
		first, second := s.newLaunch(), s.newLaunch()
		s.try(refund, first.refunding("sorry", first.randomKey()))
		s.retry(refund, second.refunding("sorry", second.randomKey()))
	},
}

// rewordedWrite has a new launch that words the refund differently. If it is held, one more launch sends
// the earlier call as it was. The held launch must not do that, because its reworded call may still be with a paused
// gateway, and a launch that has asked for the earlier write is free to make another.
var rewordedWrite = scenario{
	name: "reworded", timeout: "20s", hold: "50ms", goal: refund,
	act: func(s *simulation) {
		first, second := s.newLaunch(), s.newLaunch()
		s.try(refund, first.refunding("sorry", ""))
		if s.retry(refund, second.refunding("with our apologies", "")).code == call.Diverged {
			s.retry(refund, s.newLaunch().refunding("sorry", ""))
		}
	},
}
