package limit

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/share"
)

// writePatience is how long the answer to a write waits for memory. That takes many agents that are slow
// to read, one after the other.
const writePatience = 5 * time.Minute

// errNoRoom is the error of an answer that ran out of time while it waited for memory.
var errNoRoom = errors.New("the gateway had no memory for the answer within requests.max_buffered")

// Intake counts one answer while it arrives. Its call has been sent and cannot be refused any more, so
// an answer that does not fit waits, and the connection holds the tool back meanwhile.
//
// End it with Keep or Drop. It may outlive its room, as a late answer does.
type Intake struct {
	room *Room
	hold *share.Hold
	// counted is how much the hold has, and read how many bytes Reader has passed.
	counted, read int64
}

// NewIntake returns the intake of an answer for the room in ctx.
func NewIntake(ctx context.Context) *Intake { return &Intake{room: RoomIn(ctx)} }

// covers reports whether size bytes need no more than is counted. If not, the intake has a hold.
func (in *Intake) covers(size int64) bool {
	if in.room == nil || size <= max(Small, in.counted) {
		return true
	}
	if in.hold == nil {
		in.hold = in.room.newHold(answers)
	}
	return false
}

// Grow makes room for size bytes in all. It reports false if there is none within patience. It is for
// an answer that can be passed on without being kept.
func (in *Intake) Grow(ctx context.Context, size int64, patience time.Duration) bool {
	if in.covers(size) {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if !in.hold.Await(ctx, size, in.room.bound(answers)) {
		return false
	}
	in.counted = size
	return true
}

// Reader counts what is read of an answer that must be kept whole, and has at most the given size.
// It waits for room until ctx ends.
func (in *Intake) Reader(ctx context.Context, from io.Reader, most int64, excuse Excuser) io.Reader {
	return &intakeReader{intake: in, ctx: ctx, from: from, most: most, excuse: excuse}
}

// Excuser keeps the tool's time-out from ending ctx, until resume is called. It is upstream.Excuse.
type Excuser func(ctx context.Context) (resume func())

// copiesOfWhole is how often an answer that is read whole is in memory: once as it came, and once as
// it is framed for the agent.
const copiesOfWhole = 2

type intakeReader struct {
	intake *Intake
	ctx    context.Context
	from   io.Reader
	most   int64
	excuse Excuser
}

func (r *intakeReader) Read(b []byte) (int, error) {
	in := r.intake
	if in.read > Small && !in.covers(copiesOfWhole*min(in.read, r.most)) && !r.makeRoom() {
		return 0, errNoRoom
	}
	n, err := r.from.Read(b[:min(len(b), Small)])
	in.read += int64(n)
	return n, err
}

// makeRoom takes room step by step while the answers hold less than half of their bound. Beyond that it
// waits for the most that this answer can need. So the answers cannot fill the bound with halves, and
// wait for each other.
func (r *intakeReader) makeRoom() bool {
	in := r.intake
	bound, size := in.room.bound(answers), copiesOfWhole*min(2*in.read, r.most)
	if !in.hold.Take(size, share.Bound{Most: bound.Most / 2, Split: bound.Split, Strict: true}) {
		size = copiesOfWhole * r.most
		in.room.starved.Store(true)
		if !r.await(size, bound) {
			return false
		}
		in.room.starved.Store(false)
	}
	in.counted = size
	return true
}

// await waits for room. For a write, the tool's time-out does not run meanwhile, or the action would turn
// unknown although its tool has answered.
func (r *intakeReader) await(size int64, bound share.Bound) bool {
	in := r.intake
	if in.room.call.Effect == call.Read {
		return in.hold.Await(r.ctx, size, bound)
	}
	if in.hold.Take(size, bound) {
		return true
	}
	resume := r.excuse(r.ctx)
	defer resume()
	ctx, cancel := context.WithTimeout(r.ctx, writePatience)
	defer cancel()
	return in.hold.Await(ctx, size, bound)
}

// Keep says that the answer has arrived. It counts until the room is closed, or DropAnswer is called.
func (in *Intake) Keep() {
	if in.hold == nil {
		return
	}
	if in.read > 0 {
		in.hold.Set(min(in.counted, copiesOfWhole*in.read))
	}
	in.room.keepAnswer(in.hold)
	*in = Intake{room: in.room}
}

// Drop says that what has arrived is no longer in memory. The intake can then count another answer,
// such as the next event of a stream.
func (in *Intake) Drop() {
	if in.hold != nil {
		in.hold.Release()
	}
	in.counted, in.read = 0, 0
}

// keepAnswer takes over an answer's hold. The hold itself is kept, because it knows whether it came
// from the reserve.
func (r *Room) keepAnswer(h *share.Hold) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		h.Release()
		return
	}
	r.answers = append(r.answers, h)
}

// DropAnswer gives back the room of earlier answers, before another attempt is made.
func (r *Room) DropAnswer() {
	r.starved.Store(false)
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, h := range r.answers {
		h.Release()
	}
	r.answers = nil
}

// SetAside makes the call's answer count as Unread, because it stays in memory while later calls of its
// batch run. Their answers would otherwise wait for its room, which is freed only when they have come.
func (r *Room) SetAside() {
	var size int64
	r.mu.Lock()
	for _, h := range r.answers {
		size += h.Held()
	}
	r.mu.Unlock()
	r.hold(Unread).Set(size)
	r.DropAnswer()
}

// Starved reports whether the last attempt's answer was still waiting for room when the attempt ended.
// That is not its upstream's fault.
func (r *Room) Starved() bool { return r.starved.Load() }
