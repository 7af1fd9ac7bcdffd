package limit

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/share"
)

// Small is the size up to which a body or an answer is not counted. The bounds on calls and
// connections limit the memory that small ones take, and this way large ones cannot get them refused.
const Small = 64 << 10

// Watcher calls alarm when a call's caller is revoked, until stop is called. It is
// authz.Revocations.Watch.
type Watcher func(c *call.Call, alarm func(*call.Problem)) (stop func())

// Room is all that one call holds of a gateway's Capacity. It must take nothing before the call's
// caller is authenticated. It is safe for concurrent use. A nil Room counts nothing, and has no bounds.
type Room struct {
	capacity *Capacity
	config   *config.Config
	call     *call.Call
	watch    Watcher
	starved  atomic.Bool

	mu     sync.Mutex
	holds  [resources]*share.Hold
	closed bool
	// answers are the holds of the answers that have arrived.
	answers []*share.Hold
	// body is the bytes in memory, and parseCost is what it takes to check them.
	body, parseCost int64
}

// NewRoom returns the empty room of a call. Close it when the call's answer has been written.
func (c *Capacity) NewRoom(cfg *config.Config, of *call.Call, watch Watcher) *Room {
	return &Room{capacity: c, config: cfg, call: of, watch: watch}
}

type roomKey struct{}

// WithRoom returns a context that carries a room to the code that reads the call's answer.
func WithRoom(ctx context.Context, r *Room) context.Context {
	return context.WithValue(ctx, roomKey{}, r)
}

// RoomIn returns a context's room, or nil.
func RoomIn(ctx context.Context) *Room {
	r, _ := ctx.Value(roomKey{}).(*Room)
	return r
}

// IsFor reports whether this is the room of c.
func (r *Room) IsFor(c *call.Call) bool { return r != nil && r.call == c }

// hold returns the room's hold on a resource.
func (r *Room) hold(of Resource) *share.Hold {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.holds[of] == nil {
		r.holds[of] = r.newHold(of)
	}
	return r.holds[of]
}

func (r *Room) newHold(of Resource) *share.Hold {
	return new(r.capacity.pools[of].For(HolderOf(r.call)))
}

func (r *Room) bound(of Resource) share.Bound { return r.capacity.bound(of, r.config) }

// Take makes the room hold n of a resource in all, or refuses at once.
func (r *Room) Take(of Resource, n int64) *call.Problem {
	if r == nil || r.hold(of).Take(n, r.bound(of)) {
		return nil
	}
	return busy(of)
}

// Release gives back all of some resources.
func (r *Room) Release(of ...Resource) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, resource := range of {
		if h := r.holds[resource]; h != nil {
			h.Release()
		}
	}
}

// Enter takes a place among the Calls, the Streams or the Control messages, or refuses at once.
// Calls are also refused while too many answers wait to be read, since each would add one.
func (r *Room) Enter(class Resource) *call.Problem {
	if class == Calls && r.capacity.pools[Unread].Held() > 0 && !r.newHold(Unread).HasRoom(r.bound(Unread)) {
		return busy(Unread)
	}
	if problem := r.Take(class, 1); problem != nil || class == Control {
		return problem
	}
	return r.Take(connections, 1)
}

// Leave gives back the call's place and its space for work. The body and the answer still count
// until Close, because they are still in memory.
func (r *Room) Leave() { r.Release(Calls, Streams, Control, connections, parsing, judging) }

// Close gives everything back.
func (r *Room) Close() {
	defer r.DropAnswer()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	for _, h := range r.holds {
		if h != nil {
			h.Release()
		}
	}
}

// HoldBody makes the call's body count as size bytes of memory, or refuses at once.
func (r *Room) HoldBody(size int64) *call.Problem {
	if r == nil {
		return nil
	}
	r.mu.Lock()
	r.body = size
	r.mu.Unlock()
	if size <= Small {
		r.Release(Bodies)
		return nil
	}
	return r.Take(Bodies, size)
}

// HoldParsed counts size more bytes, which were parsed from the body and are kept with it.
func (r *Room) HoldParsed(size int64) *call.Problem {
	r.mu.Lock()
	size += r.body
	r.mu.Unlock()
	return r.HoldBody(size)
}

// HoldUpload makes the call's upload count as size bytes of disk, or refuses at once. An upload also
// takes a file descriptor, so it counts as large enough that there are never more uploads than a
// quarter of the connections.
func (r *Room) HoldUpload(size int64) *call.Problem {
	if r == nil {
		return nil
	}
	return r.Take(Spooled, max(size, r.config.Requests.MaxSpooled/r.bound(Control).Most))
}

// WhileUnread counts an answer that is being written to the agent, until done is called.
func (r *Room) WhileUnread(size int64) (done func()) {
	h := r.newHold(Unread)
	h.Set(size)
	return h.Release
}

// OnRevoked calls alarm, from another goroutine, if the caller is or gets revoked before stop is called.
func (r *Room) OnRevoked(alarm func(*call.Problem)) (stop func()) {
	if r == nil {
		return func() {}
	}
	return r.watch(r.call, func(problem *call.Problem) {
		if problem.Code == call.Revoked {
			alarm(problem)
		}
	})
}
