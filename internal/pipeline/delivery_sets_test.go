package pipeline_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/recovery/delivery"
	pt "github.com/toolgw/toolgw/internal/testutil/pipelinetest"
)

const closed, reopened = `{"state":"closed"}`, `{"state":"open"}`

// setting is a config whose queued tool overwrites a ticket.
func setting(keys string) pt.Config {
	return pt.Config{Upstream: `retries: 0, hold: 1ms, tools: {set: {match: "POST /tickets/{id}", queue: {for: 1h}, dedupe: {sets: "{{ params.id }}", ` + keys + `}}}`}
}

func setTicket(state string) pt.Request { return pt.Request{Target: "POST /tickets/7", Body: state} }

func TestAQueuedWriteThatSetsAValueBack(t *testing.T) {
	madeUp := 0
	for name, c := range map[string]struct {
		dedupe  string
		request func(state string) pt.Request
	}{
		"by content": {"", setTicket},
		"by retry":   {"by: retry", setTicket},
		"in a run":   {"", func(state string) pt.Request { r := setTicket(state); r.Run = "r"; return r }},
		"with keys that an SDK makes up": {"", func(state string) pt.Request {
			madeUp++
			return keyed(setTicket(state), fmt.Sprintf("stainless-python-retry-3f1c2a9e-8b47-4c1d-9e2f-5a6b7c8d%04d", madeUp))
		}},
	} {
		pt.Run(t, name, setting(c.dedupe), func(t *testing.T, g *pt.Gateway) {
			tool, states, ids := away(g), []string{closed, reopened, closed, reopened, closed}, map[string]bool{}
			for _, state := range states {
				id := g.Delivery(g.Do(c.request(state))).ID
				time.Sleep(time.Second)
				pt.Equal(t, "the delivery of its retry", g.Delivery(g.Do(c.request(state))).ID, id)
				ids[id] = true
			}
			pt.Equal(t, "deliveries", len(ids), len(states))
			tool.end(pt.OK)
			pt.Equal(t, "the result of the last", g.Do(c.request(closed)).Body(), `{"id":"obj_5"}`)
			tool.want(t, states...)
		})
	}
	pt.Run(t, "after a first that was not queued", setting(""), func(t *testing.T, g *pt.Gateway) {
		tool := away(g)
		tool.answer(pt.OK)
		g.Do(setTicket(closed)).WantFresh(200)
		tool.answer(nil)
		time.Sleep(time.Second)
		g.Do(setTicket(reopened)).WantQueued()
		g.Do(setTicket(closed)).WantQueued()
		tool.end(pt.OK)
		tool.want(t, closed, reopened, closed)
	})
	pt.Run(t, "equal calls at once", setting(""), func(t *testing.T, g *pt.Gateway) {
		tool := away(g)
		first := g.Do(setTicket(closed))
		g.Do(setTicket(reopened))
		g.Together(8, func(int) pt.Request { return setTicket(closed) })
		pt.Equal(t, "cancelling the first", g.Cancel(first), nil)
		g.Do(setTicket(closed)).WantQueued()
		tool.end(pt.OK)
		tool.want(t, reopened, closed)
	})
	pt.Run(t, "but not under the first one's key", setting(""), func(t *testing.T, g *pt.Gateway) {
		tool := away(g)
		for _, r := range []pt.Request{keyed(setTicket(closed), "a"), keyed(setTicket(reopened), "b"), keyed(setTicket(closed), "a")} {
			g.Do(r).WantQueued()
		}
		tool.end(pt.OK)
		tool.want(t, closed, reopened)
	})
}

func TestALaterLaunchQueuesNoWriteTwice(t *testing.T) {
	for _, dedupe := range []string{"", "by: retry"} {
		pt.Run(t, dedupe, setting(dedupe), func(t *testing.T, g *pt.Gateway) {
			tool, states := away(g), []string{closed, reopened, closed, reopened, closed}
			for launch, steps := range []int{2, 3, 1, 5, 5} {
				for _, state := range states[:steps] {
					r := setTicket(state)
					r.Run, r.Launch = "r", fmt.Sprint(launch)
					id := g.Delivery(g.Do(r)).ID
					time.Sleep(time.Second)
					pt.Equal(t, "the delivery of its retry", g.Delivery(g.Do(r)).ID, id)
				}
			}
			tool.end(pt.OK)
			tool.want(t, states...)
		})
	}
}

func TestQueuedWritesToOneObjectKeepTheirOrder(t *testing.T) {
	pt.Run(t, "across runs, and without one", setting(""), func(t *testing.T, g *pt.Gateway) {
		tool, bodies := away(g), []string{}
		for n, run := range []string{"a", "b", "", "a", "", "b"} {
			r := setTicket(fmt.Sprint(n))
			r.Run, bodies = run, append(bodies, r.Body)
			g.Do(r).WantQueued()
		}
		time.Sleep(time.Minute)
		tool.answer(pt.After(time.Second, pt.OK))
		last := g.Do(setTicket("last")) // the tool is back, but it must not overtake
		wantDelivery(t, g, last, delivery.Queued)
		g.Do(pt.Request{Target: "POST /tickets/8", Body: "other"}).WantFresh(200)
		time.Sleep(time.Minute)
		tool.want(t, append(append([]string{"other"}, bodies...), "last")...)
	})
}
