package audit

import (
	"context"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/store"
)

var mebibyte = make([]byte, 1<<20)

func recordOf(agent, upstream, id string) Record {
	r := callRecord(id)
	r.Agent, r.Upstream = agent, upstream
	return r
}

// backlog queues n results of 1 MiB for the agent "heavy", without waiting for them.
func (r *replica) backlog(n int) []string {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	ids := numbered("big", n)
	for _, id := range ids {
		_, _ = r.Append(ctx, recordOf("heavy", "billing", id), store.Write{Key: "big", Blind: true, Token: store.NewToken(), Value: mebibyte})
	}
	return ids
}

func TestABacklogHoldsUpOnlyItsOwner(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, w *world) {
		r := w.start(Options{})
		r.calls("first")
		w.commitTime.Store(int64(time.Second))
		big, began := r.backlog(40), time.Now()

		for _, o := range []owner{{agent: "light", upstream: "billing"}, {agent: "heavy", upstream: "search"}, {}} {
			asked := time.Now()
			must(t, r.AwaitRoom(t.Context(), o.agent, o.upstream))
			r.put(recordOf(o.agent, o.upstream, "of "+o.agent))
			if took := time.Since(asked); took > 2*time.Second {
				t.Errorf("%+v waited %v, which is more than the batch in flight and its own", o, took)
			}
		}
		wantErr(t, ErrFull, r.AwaitRoom(t.Context(), "heavy", "billing"))
		_, err := r.AppendRefusal(t.Context(), Refusal{Record: recordOf("heavy", "billing", "refused")})
		must(t, err)
		_, found, _ := r.Find(t.Context(), "refused")
		equal(t, true, found)

		for r.AwaitRoom(t.Context(), "heavy", "billing") != nil {
		}
		if size, took := r.queue.size.Load(), time.Since(began); size >= sharedLimit || took > 30*time.Second {
			t.Errorf("let in after %v, with %d bytes queued", took, size)
		}
		w.commitTime.Store(0)
		r.awaitHealth()
		r.intact(len(big)+5, 1)
		equal(t, 0, len(r.queue.shares))
	})
}

func TestAFullQueueLetsNobodyInAndDropsNothing(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, w *world) {
		r := w.idle(Options{})
		big := r.backlog(queueLimit >> 20)
		wantErr(t, ErrFull, r.AwaitRoom(t.Context(), "light", "search"))
		r.enqueue("running").run()
		must(t, r.AwaitRoom(t.Context(), "light", "search"))
		r.awaitHealth()
		r.intact(len(big)+1, 1)
	})
}

func TestAFailureEndsTheWaitForRoom(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, w *world) {
		w.down.Store(true)
		w.commitTime.Store(int64(time.Second))
		r, began := w.start(Options{}), time.Now()
		r.backlog(20)
		wantErr(t, errDown, r.AwaitRoom(t.Context(), "heavy", "billing"))
		equal(t, time.Second, time.Since(began))
	})
}

// Another program may keep a Redis nearly full for good, so that there is never plenty again.
func TestSpaceThatHasComeBackIsNoLongerCharged(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, w *world) {
		r := w.start(Options{})
		w.spare.Store(10 << 20)
		r.backlog(3)
		for _, spare := range []int64{7 << 20, 7<<20 + 1} {
			w.spare.Store(spare)
			wantErr(t, store.ErrFull, r.AwaitRoom(t.Context(), "heavy", "billing"))
		}
		w.spare.Store(9 << 20)
		must(t, r.AwaitRoom(t.Context(), "heavy", "billing"))
	})
}

func TestTheLastSpaceOfTheStoreIsShared(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, w *world) {
		r := w.start(Options{})
		r.backlog(8) // what was stored while there was plenty does not count
		w.spare.Store(10 << 20)
		r.backlog(2)
		must(t, r.AwaitRoom(t.Context(), "heavy", "billing"))
		r.backlog(1)
		wantErr(t, store.ErrFull, r.AwaitRoom(t.Context(), "heavy", "billing"))
		must(t, r.AwaitRoom(t.Context(), "heavy", "search"))
		must(t, r.AwaitRoom(t.Context(), "light", "billing"))
		r.refuse(5, false, recordOf("heavy", "billing", ""))
		r.awaitHealth()
		r.StoreCounts(t.Context())
		equal(t, refusals{11, 5, 1}, r.refusalsByAgent()["heavy"])

		for _, spare := range []int64{store.Plenty, 10 << 20} {
			w.spare.Store(spare)
			must(t, r.AwaitRoom(t.Context(), "heavy", "billing"))
		}
	})
}
