package limit

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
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
