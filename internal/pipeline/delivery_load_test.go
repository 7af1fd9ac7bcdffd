package pipeline_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/recovery/delivery"
	"github.com/toolgw/toolgw/internal/store"
	pt "github.com/toolgw/toolgw/internal/testutil/pipelinetest"
)

func TestQueueSparesItsTool(t *testing.T) {
	for keys, most := range map[string]int64{"": 4, ", concurrency: {max: 2}": 2} {
		pt.Run(t, "at most "+fmt.Sprint(most), pt.Config{Upstream: "retries: 0, breaker: {failures: 0}, queue: {for: 1h}" + keys}, func(t *testing.T, g *pt.Gateway) {
			const queued = 100
			tool := away(g)
			for n := range queued {
				g.Do(saying(pay, fmt.Sprint(n))).WantQueued()
			}
			time.Sleep(5 * time.Minute)
			if probes := len(g.Tool.Ledger()) - queued; probes < 15 || probes > 25 {
				t.Errorf("%d tries in 5 minutes, want one in about 15 seconds", probes)
			}

			var open, crowded, done atomic.Int64
			tool.end(func(ctx context.Context, sent pt.Sent) call.Result {
				defer open.Add(-1)
				if n := open.Add(1); n >= most {
					crowded.Store(max(n, crowded.Load()))
				}
				done.Add(1)
				return pt.After(100*time.Millisecond, pt.OK)(ctx, sent)
			})
			pt.Equal(t, "sent", done.Load(), queued)
			pt.Equal(t, "the most at once", crowded.Load(), most)
			pt.Equal(t, "the length", g.Pipeline().Deliveries.Lengths(t.Context())["api"], 0)
		})
	}
	twoTools := pt.Config{Upstream: "retries: 0, breaker: {failures: 0}, queue: {for: 1h}, tools: {pay: {match: POST /pay}}"}
	for name, other := range map[string]pt.Request{"tool": {Target: "POST /mail", Body: `"other"`}, "agent": from(saying(pay, `"other"`), "mailer")} {
		pt.Run(t, "writes that keep failing do not hold up another "+name, twoTools, func(t *testing.T, g *pt.Gateway) {
			tool := away(g)
			for n := range 50 {
				g.Do(saying(pay, fmt.Sprint(n))).WantQueued()
			}
			queued := g.Do(other)
			time.Sleep(time.Minute)
			tool.end(func(ctx context.Context, sent pt.Sent) call.Result {
				if sent.Body == other.Body {
					return pt.OK(ctx, sent)
				}
				return pt.Status(429)(ctx, sent)
			})
			wantDelivery(t, g, queued, delivery.Done)
		})
	}
	pt.Run(t, "it waits as long as it is told to", queueing(""), func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(func(ctx context.Context, sent pt.Sent) call.Result {
			result := pt.Status(429)(ctx, sent)
			result.RetryAfter = time.Minute
			return result
		})
		g.Do(pay).WantQueued()
		time.Sleep(150 * time.Second)
		g.Tool.WantSent(3)
	})
}

func TestWaitingCostsTheSameHoweverLongTheQueueIs(t *testing.T) {
	for _, run := range []string{"", "r"} {
		pt.Run(t, "run "+run, queueing("breaker: {failures: 0}"), func(t *testing.T, g *pt.Gateway) {
			away(g)
			costWith := func(from, to int) pt.Cost {
				for n := from; n < to; n++ {
					g.Do(pt.Request{Target: "POST /pay", Body: fmt.Sprint(n), Run: run}).WantQueued()
				}
				time.Sleep(time.Minute)
				return g.CostOf(func() { time.Sleep(5 * time.Minute) })
			}
			if few, many := costWith(0, 10), costWith(10, 300); many.Trips > few.Trips*11/10 || many.Bytes > few.Bytes*11/10 {
				t.Errorf("10 queued writes cost %+v, and 300 cost %+v", few, many)
			}
		})
	}
}

func TestFullQueue(t *testing.T) {
	fill := func(g *pt.Gateway, agent, padding string) (queued []pt.Reply) {
		for n := range 100 {
			r := g.Do(from(saying(pay, fmt.Sprintf(`"%d%s"`, n, padding)), agent))
			if r.Problem.Code != call.Queued {
				r.WantRefused(call.Unavailable)
				break
			}
			queued = append(queued, r)
		}
		return queued
	}
	bounded := func(bounds string) pt.Config { c := queueing(""); c.Top = "deliveries: {" + bounds + "}"; return c }
	pt.Run(t, "by count", bounded("max_queued: 16"), func(t *testing.T, g *pt.Gateway) {
		away(g)
		queued := fill(g, "bot", "")
		pt.Equal(t, "what one agent may queue", len(queued), 16)
		time.Sleep(time.Minute)
		pt.Equal(t, "cancelling", g.Cancel(queued[0]), nil)
		g.Do(pay).WantQueued()
		pt.Equal(t, "what is left for another", len(fill(g, "other", "")), 2)
		g.Do(pay).WantQueued()
	})
	pt.Run(t, "by bytes", bounded("max_bytes: 40KiB"), func(t *testing.T, g *pt.Gateway) {
		away(g)
		pt.Equal(t, "queued", len(fill(g, "bot", strings.Repeat("x", 10<<10))), 3)
	})
	shared := bounded("max_queued: 16")
	shared.Others = "crm: {url: 'https://crm.example'}"
	pt.Run(t, "one upstream of several", shared, func(t *testing.T, g *pt.Gateway) {
		away(g)
		pt.Equal(t, "queued", len(fill(g, "bot", "")), 8)
	})
}

// Whichever commit the store fails, an agent that was told "queued" has its write sent once, and one that was told
// "not run" does not have it sent.
func TestQueueOnAFailingStore(t *testing.T) {
	for _, fault := range pt.Faults {
		for _, prefix := range []string{"action/", "delivery/id/"} {
			for n := 1; n <= 7; n++ {
				pt.Run(t, fmt.Sprint(fault, " at ", prefix, n), queueing("dedupe: {by: key}"), func(t *testing.T, g *pt.Gateway) {
					tool := away(g)
					happened := g.FailAt(n, prefix, fault)
					var want []string
					for n := range 2 {
						reply := g.Do(nthOfRun(n))
						if reply.Outcome == call.Pending && reply.Problem.Code != call.Queued { // it may or may not be queued
							time.Sleep(2 * pt.Outage)
							reply = g.Do(nthOfRun(n)).WantQueued()
						}
						if reply.Outcome == call.Pending {
							want = append(want, fmt.Sprint(n))
						}
					}
					tool.end(pt.OK)
					time.Sleep(2 * time.Minute)
					pt.Equal(t, "the fault came", happened(), true)
					tool.want(t, want...)
					for d, err := range g.Pipeline().Deliveries.List(t.Context(), delivery.Scope{}, store.Cursor{}) {
						t.Errorf("still open: %+v, %v", d, err)
					}
				})
			}
		}
	}
}
