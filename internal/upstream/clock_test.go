package upstream

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestAwaitCountsOnlyOnceTheAgentHasLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		agent, leave := context.WithCancel(t.Context())
		clock := StartClock(t.Context(), time.Now().Add(time.Minute))
		defer clock.Stop()
		clock.Await(agent, time.Minute)
		clock.Stream(agent, time.Minute)
		time.Sleep(48 * time.Hour)
		left := time.Now()
		leave()
		<-clock.Context().Done()
		if waited := time.Since(left); waited != time.Minute {
			t.Fatalf("the time was up %s after the agent left, want 1m", waited)
		}
	})
}

func TestAnExcusedAttemptReadsOnButSendsNoWriteAfterItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clock := StartClock(t.Context(), time.Now().Add(time.Minute))
		defer clock.Stop()
		resume := Excuse(clock.Context())
		time.Sleep(time.Hour)
		resume()
		resumed := time.Now()
		if _, err := new(Endpoint).Do(clock.Context(), Request{}); !IsNotSent(err) { //nolint:bodyclose // an error comes with no response
			t.Errorf("a write got %v, want it not sent", err)
		}
		<-clock.Context().Done()
		if waited := time.Since(resumed); waited != time.Minute {
			t.Fatalf("the time was up %s after the excuse, want 1m", waited)
		}
	})
}
