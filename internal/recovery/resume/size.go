package resume

import (
	"hash/maphash"
	"strconv"
	"sync"

	"github.com/toolgw/toolgw/internal/store"
)

// smallAnswer is the size up to which an answer is always kept, and is not counted. Its call's record in
// the audit log takes as much.
const smallAnswer = 16 << 10

// sizeKey is that of the record which counts the bytes of a scope's large answers. Each call reads it with the
// head, and writes it with its answer, so it costs no round trip.
func (s scope) sizeKey() string { return s.key("size", "") }

// sizes remembers what this gateway has last counted for some scopes, because parallel calls all read the
// same stored count. Calls that overlap on different gateways can still miss each other's answers.
type sizes struct {
	seed  maphash.Seed
	mu    sync.Mutex
	slots [1024]struct {
		scope string
		bytes int64
	}
}

// add adds n to a scope's count, which is at least stored, unless that would take it over limit.
func (s *sizes) add(scope string, stored, n, limit int64) (total int64, fits bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	slot := &s.slots[maphash.String(s.seed, scope)%uint64(len(s.slots))]
	if total = stored + n; slot.scope == scope {
		total = max(stored, slot.bytes) + n
	}
	if total > limit {
		return 0, false
	}
	slot.scope, slot.bytes = scope, total
	return total, true
}

// count returns the writes that count an answer, or false if the scope has no room for it. A read can be sent
// again, so reads may take only half of the room, and leave the rest to writes and model calls.
func (l *Launch) count(e *Entry, a Answer, maxKept int64) (_ []store.Write, fits bool) {
	if a.Response == nil || len(a.Response.Body) <= smallAnswer {
		return nil, true
	}
	if e.Kind == Looks && !a.OfModel {
		maxKept /= 2
	}
	total, fits := l.sizes.add(l.scope.Name, l.head.size, int64(len(a.Response.Body)), maxKept)
	if !fits {
		return nil, false
	}
	return []store.Write{put(l.scope.sizeKey(), strconv.AppendInt(nil, total, 10), store.Place{Index: l.scope.launchIndex(1)})}, true
}
