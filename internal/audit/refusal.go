package audit

import (
	"context"
	"time"

	"github.com/toolgw/toolgw/internal/audit/terms"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
)

// While refusals keep being counted, the time between two count records doubles from
// firstCountDelay to lastCountDelay. So a short burst shows at once, and a long one takes little space.
const (
	firstCountDelay = time.Second
	lastCountDelay  = time.Minute
)

// adminUpstream stands for the admin API in a count.
const adminUpstream = "(admin)"

// Refusal is a request that was turned away before it had passed AwaitRoom. Nothing limits how many
// of those there are, so each gets a record of its own only while there is room.
type Refusal struct {
	Record
	// NoAccess is set if the caller has no valid credential or is revoked. Such callers get
	// records of their own only up to a rate, because an operator has no other way to stop them.
	NoAccess bool
}

// group returns what the refusal is counted under.
func (r Refusal) group() group {
	if r.Call == nil {
		return group{upstream: adminUpstream, decision: string(call.Unauthenticated)}
	}
	return group{agent: r.Agent, user: r.User, upstream: call.BoundedName(r.Upstream), decision: r.Decision}
}

// AppendRefusal is Append for a refusal. If the refusal gets no record of its own, it is added to a
// later count record, and the writes are left out.
func (l *Log) AppendRefusal(ctx context.Context, r Refusal, with ...store.Write) ([]store.Result, error) {
	it := newItem(l.keys, r.Record, with)
	it.owner.refusals = true
	if r.NoAccess && !l.tally.allow(r.group(), len(it.body)+len(it.cut)*terms.DigestSize) || !l.takesRefusal(ctx, it.owner) {
		l.tally.add(r.group(), r.Time)
		return nil, nil
	}
	return l.await(ctx, it)
}

// takesRefusal reports whether there is room for a refusal's record. While the store is failing,
// the owner's share of the queue may still be used, but there is no point in waiting for more.
func (l *Log) takesRefusal(ctx context.Context, o owner) bool {
	_ = l.awaitRoom(ctx, o)
	room, _ := l.queue.hasRoom(o)
	return room && l.rations.check(o) == nil
}

// StoreCounts records the refusals that this process has counted so far, and waits until that is
// durable. While the store is failing it does nothing, and the counts are kept.
func (l *Log) StoreCounts(ctx context.Context) {
	select {
	case l.storingCounts <- struct{}{}: // an earlier call may have queued counts that are not stored yet
		defer func() { <-l.storingCounts }()
	case <-ctx.Done():
		return
	}
	if l.Err() != nil {
		return
	}
	for _, it := range l.queueCounts() {
		select {
		case <-it.answer: // after an error the record stays queued
		case <-ctx.Done():
		}
	}
}

func (l *Log) queueCounts() (items []*item) {
	for _, r := range l.tally.take() {
		it := newItem(l.keys, r, nil)
		it.owner = owner{}
		if l.queue.add(it) == nil {
			items = append(items, it)
		}
	}
	return items
}

// keepCounts stores counts from time to time, and queues the last ones when ctx ends. While the store
// is full they stay in memory, since that can last for any length of time.
func (l *Log) keepCounts(ctx context.Context) {
	defer l.queueCounts()
	for delay := firstCountDelay; ctx.Err() == nil; {
		sleep(ctx, delay)
		if l.tally.idle() {
			delay = firstCountDelay
			continue
		}
		if l.Room() == nil && l.Err() == nil {
			l.StoreCounts(ctx)
			delay = min(2*delay, lastCountDelay)
		}
	}
}
