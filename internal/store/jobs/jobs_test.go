package jobs

import (
	"context"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/share"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
	"github.com/toolgw/toolgw/internal/store/memory"
)

type testJob struct {
	Agent, Upstream string
	Hangs           bool
}

func (j testJob) Holder() share.Holder {
	return share.Holder{Agent: share.Agent{Name: j.Agent}, Upstream: j.Upstream}
}

func TestJobsThatHangDelayNoOtherUpstreamOrAgent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := memory.New()
		keys, err := keyring.Open(t.Context(), s, []secret.Text{secret.New("a secret that is long enough for a keyring")})
		if err != nil {
			t.Fatal(err)
		}
		q, added := New[testJob]("test", time.Hour, s, keys, slog.New(slog.DiscardHandler)), 0
		add := func(job testJob) {
			added++
			if _, err := store.Swap(t.Context(), s, q.Add(strconv.Itoa(added), job)); err != nil {
				t.Fatal(err)
			}
			time.Sleep(time.Millisecond)
		}
		for range pageSize*pagesPerPoll + 1 { // more than one poll reads
			add(testJob{Agent: "a", Upstream: "hung", Hangs: true})
		}
		add(testJob{Agent: "a", Upstream: "well"})
		add(testJob{Agent: "b", Upstream: "hung"})

		ctx, stop := context.WithCancel(t.Context())
		var hanging, done atomic.Int64
		var running sync.WaitGroup
		running.Go(func() {
			q.Run(ctx, func(ctx context.Context, job testJob, _ int) time.Duration {
				if job.Hangs {
					hanging.Add(1)
					<-ctx.Done()
				} else {
					done.Add(1)
				}
				return Finished
			})
		})
		time.Sleep(2 * pollTime)
		synctest.Wait()
		if hanging.Load() != workers || done.Load() != 2 {
			t.Errorf("%d jobs hang and %d are done; want %d and 2", hanging.Load(), done.Load(), workers)
		}
		stop()
		running.Wait()
	})
}
