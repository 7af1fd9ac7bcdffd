package client

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestFetchOutlivesItsCallerAndServesTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g Group[int]
		var fetches atomic.Int32
		slow := func(ctx context.Context) (int, error) {
			fetches.Add(1)
			time.Sleep(5 * time.Second)
			return 42, ctx.Err()
		}
		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := g.Do(impatient, "key", time.Minute, slow); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the first caller got %v", err)
		}
		if got, err := g.Do(t.Context(), "key", time.Minute, slow); got != 42 || err != nil || fetches.Load() != 1 {
			t.Errorf("the second caller got %d, %v after %d fetches", got, err, fetches.Load())
		}
	})
}

func TestAbandonedFetchesDoNotPileUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g Group[int]
		var running atomic.Int32
		left, cancel := context.WithCancel(t.Context())
		cancel()
		for round := range 2 { // the second round finds the room free again
			for i := range 3 * maxAbandoned {
				_, _ = g.Do(left, strconv.Itoa(i), time.Minute, func(ctx context.Context) (int, error) {
					running.Add(1)
					defer running.Add(-1)
					<-ctx.Done()
					return 0, ctx.Err()
				})
			}
			synctest.Wait()
			if got := running.Load(); got != maxAbandoned {
				t.Errorf("round %d: %d fetches go on, want %d", round, got, maxAbandoned)
			}
			time.Sleep(time.Minute)
			synctest.Wait()
		}
	})
}
