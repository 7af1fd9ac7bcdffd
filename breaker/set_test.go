package breaker

import (
	"fmt"
	"log/slog"
	"maps"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
)

var settings = config.Breaker{Name: "api", Failures: 3, Cooldown: 10 * time.Second}

func status(code int) call.Result {
	return call.Result{Response: &call.Response{Status: code}, Faulty: code >= 500}
}

type bench struct {
	*Set
	t      *testing.T
	events atomic.Int32
}

func onBench(t *testing.T, test func(*bench)) {
	synctest.Test(t, func(t *testing.T) {
		b := &bench{t: t}
		b.Set = NewSet(slog.New(slog.DiscardHandler), func(string) { b.events.Add(1) })
		test(b)
	})
}

// send makes n calls that end in a result, and returns how many were let through.
func (b *bench) send(n int, agent, user, route string, result call.Result) (admitted int) {
	for range n {
		report, refusal := b.Allow(settings, func() Source { return Source{Tool: "api.tool", Route: route, Caller: agent + user, Party: agent} })
		if refusal == nil {
			admitted++
			report(result)
		}
	}
	return admitted
}

func (b *bench) want(what string, got, want int) {
	b.t.Helper()
	if got != want {
		b.t.Fatalf("%s: got %d, want %d", what, got, want)
	}
}

func TestSignsOfBeingDownShutTheUpstreamForAll(t *testing.T) {
	for _, result := range []call.Result{
		{Faulty: true, Outcome: call.NotRun}, {Faulty: true, Outcome: call.Unknown, TimedOut: true}, status(502), status(503), status(504),
	} {
		onBench(t, func(b *bench) {
			b.want("failing calls", b.send(9, "a", "", "/tags", result), 3)
			b.want("another's calls elsewhere", b.send(1, "b", "", "/issues", status(200)), 0)
			time.Sleep(settings.Cooldown + time.Millisecond)
			b.want("a trial that shows it alive", b.send(1, "b", "", "/issues", status(500)), 1)
			b.want("calls afterwards", b.send(2, "a", "", "/tags", status(200)), 2)
		})
	}
}

func TestOtherFailuresShutOutOnlyTheirCaller(t *testing.T) {
	for _, result := range []call.Result{status(500), status(501), {Faulty: true, Outcome: call.Unknown}} {
		onBench(t, func(b *bench) {
			for user := range 20 {
				b.want("failing calls", b.send(9, "a", fmt.Sprint(user), "/tags", result), 3)
			}
			b.want("its calls elsewhere", b.send(1, "a", "0", "/issues", status(200)), 1)
			b.want("another's calls there", b.send(1, "b", "", "/tags", status(200)), 1)
			b.want("its own calls there", b.send(1, "a", "0", "/tags", status(200)), 0)
			synctest.Wait()
			b.want("events", int(b.events.Load()), 1)
			if states := b.States(); !maps.Equal(states, map[string]string{"api": "closed", "api.tool": "open"}) {
				t.Errorf("states: %v", states)
			}
			time.Sleep(settings.Cooldown + time.Millisecond)
			b.want("after the cooldown", b.send(2, "a", "0", "/tags", status(200)), 2)
			time.Sleep(abandonedAfter)
			b.want("names once the other users have gone", len(b.States()), 1)
		})
	}
}

func TestSeveralCallersShutARouteForAll(t *testing.T) {
	onBench(t, func(b *bench) {
		for _, agent := range []string{"a", "b", "a", "b", "c"} {
			b.want("a failing call", b.send(1, agent, "", "/tags", status(500)), 1)
		}
		b.want("a newcomer's call there", b.send(1, "d", "", "/tags", status(200)), 0)
		b.want("and elsewhere", b.send(1, "d", "", "/issues", status(200)), 1)
		time.Sleep(settings.Cooldown + time.Millisecond)
		b.want("after the cooldown", b.send(2, "d", "", "/tags", status(200)), 2)
	})
}

func TestOneCallerCannotTakeEveryTrial(t *testing.T) {
	onBench(t, func(b *bench) {
		b.send(3, "a", "", "/slow", status(504))
		b.want("another's calls while it is open", b.send(1, "b", "", "/issues", status(200)), 0)
		for range 3 {
			time.Sleep(settings.Cooldown + time.Millisecond)
			b.want("its own trials", b.send(5, "a", "", "/slow", status(504)), 1)
		}
		if state := b.States()["api"]; state != "open" {
			t.Errorf("the state is %s", state)
		}
		b.want("another's calls right after", b.send(2, "b", "", "/issues", status(200)), 2)

		b.send(3, "a", "", "/slow", status(504))
		time.Sleep(settings.Cooldown + time.Millisecond)
		hung, _ := b.Allow(settings, func() Source { return Source{Party: "a"} })
		b.want("its calls while its trial hangs", b.send(1, "a", "", "/slow", status(200)), 0)
		b.want("another's calls meanwhile", b.send(2, "b", "", "/issues", status(200)), 2)
		hung(status(504))
	})
}

func TestNarrowBreakersAreBounded(t *testing.T) {
	onBench(t, func(b *bench) {
		for route := range maxNarrow {
			b.send(1, "a", "", fmt.Sprint(route), status(500))
		}
		b.want("breakers", b.narrow.Len(), maxNarrow)
	})
}
