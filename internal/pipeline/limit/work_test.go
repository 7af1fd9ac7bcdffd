package limit

import (
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/expr"
)

func TestLargeAnswersDoNotPileUpBehindASlowStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = workSpace / copiesInStore
		var capacity Capacity
		cfg := &config.Config{Requests: config.Requests{MaxBuffered: size, MaxStored: size}}
		room, answer, start := capacity.NewRoom(cfg, &call.Call{}, nil), &call.Response{Body: make([]byte, size)}, time.Now()
		first := room.AwaitStoring(answer, time.Second)
		second := room.AwaitStoring(answer, time.Second)
		if waited := time.Since(start); waited != time.Second {
			t.Errorf("the two waited %v; want only the second to wait", waited)
		}
		room.Close()

		next := NewIntake(WithRoom(t.Context(), capacity.NewRoom(cfg, &call.Call{}, nil)))
		if next.Grow(t.Context(), size, time.Second) {
			t.Error("the next answer got room before the others were stored")
		}
		first()
		second()
		if !next.Grow(t.Context(), size, time.Second) {
			t.Error("the next answer got no room after the others were stored")
		}
	})
}

func TestAnAnswerFromTheReserveKeepsItOccupied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 1 << 20
		var capacity Capacity
		cfg := &config.Config{Requests: config.Requests{MaxBuffered: 8 * size}}
		arrive := func(agent string, size int64) bool {
			in := NewIntake(WithRoom(t.Context(), capacity.NewRoom(cfg, &call.Call{Caller: call.Caller{Agent: agent}}, nil)))
			defer in.Keep()
			return in.Grow(t.Context(), size, time.Second)
		}
		if !arrive("a", 8*size) || !arrive("b", size) || arrive("c", size) {
			t.Error("want room for the bound and its reserve, and no more")
		}
	})
}

func TestTreeSizeCoversWhatARuleKeeps(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	for _, item := range []string{`1`, `{}`, `[[[]]]`, `{"A":1}`, `{"A":{"A":{"A":{"A":1}}}}`} {
		c := &call.Call{Body: call.Body{Args: []byte("[" + strings.Repeat(item+",", 5000) + "1]")}}
		before, variables := heap(), expr.For(c)
		if err := variables.CheckArgs(); err != nil {
			t.Fatal(err)
		}
		if kept, counted := heap()-before, TreeSize(c.Body.Args); kept > counted {
			t.Errorf("a list of %s takes %d bytes, and counts as %d", item, kept, counted)
		}
		runtime.KeepAlive(variables)
	}
}
