package pipeline

import (
	"context"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/pipeline/limit"
)

// storingTime is how long a large answer waits for its turn at a slow store.
const storingTime = 15 * time.Second

// perName is the memory that each name in a batch of operations takes.
const perName = 48

// NewRoom returns the room that counts what a call holds of the gateway. An adapter gives it to Do
// with limit.WithRoom, and closes it when it has written the answer.
func (p *Pipeline) NewRoom(c *call.Call) *limit.Room {
	return p.Capacity.NewRoom(p.Config, c, p.Revocations.Watch)
}

// enterRoom returns a context with the call's room. A call that has no adapter of its own, such as a
// side call, gets a room that ends with leave.
func enterRoom(ctx context.Context, p *Pipeline, c *call.Call) (_ context.Context, leave func()) {
	if room := limit.RoomIn(ctx); room.IsFor(c) {
		return ctx, room.Leave
	}
	room := p.NewRoom(c)
	return limit.WithRoom(ctx, room), room.Close
}

// awaitStoring ends a call's work on its answer, and waits for its turn to store a large one. There is
// no point in waiting for a store that is down.
func awaitStoring(room *limit.Room, end ending, storeIsUp bool) {
	room.Rest()
	claim, patience := end.held.claim, storingTime
	if claim == nil {
		return
	}
	if !storeIsUp {
		patience = 0
	}
	if done := room.AwaitStoring(end.sent.last.Response, patience); done != nil {
		go func() {
			<-claim.Stored()
			done()
		}()
	}
}

// parsedSize returns how much memory a call keeps, beyond its body, of what was parsed from it.
func parsedSize(c *call.Call, tool *config.Tool) int64 {
	size := int64(len(c.Operation.Args) + len(c.Operation.When) + perName*len(c.Operation.Names))
	if c.Body.FormArgs() {
		size += int64(len(c.Body.Args))
	}
	if tool.ReadsArgs || tool.Run != nil && c.Run == "" {
		size += limit.TreeSize(c.Body.Args)
	}
	return size
}
