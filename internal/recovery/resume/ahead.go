package resume

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/toolgw/toolgw/internal/store"
)

// Reading an index is most of what a replay would cost on Redis. So a gateway reads all the earlier launches'
// entries at a launch's first call, and later calls try those first. That is safe because an entry is taken by
// compare-and-swap. Whenever the copy does not give a call its answer, the calls with that content go back
// to the index.

const (
	// A launch is not read ahead if that takes more than aheadPages pages.
	aheadPage  = 256
	aheadPages = 40
	// No further launch is read ahead while a gateway holds maxAhead entries. One that is being read counts
	// as full. The entries of a launch that has made no call for aheadIdle are forgotten.
	maxAhead  = 50_000
	aheadIdle = 10 * time.Minute
	// aheadBase is what a launch counts for besides its entries.
	aheadBase = 50
)

// aheads holds the launches that a gateway has read ahead, by the names of their scopes.
type aheads struct {
	mu      sync.Mutex
	byScope map[string]*ahead
}

// ahead is what one launch has yet to be given. Its fields are guarded by aheads.mu.
type ahead struct {
	launch string
	used   time.Time
	size   int
	// byContent has the entries in the order of their index.
	byContent map[string][]*Entry
}

// reserve returns a new ahead if the launch has none, and there is room for one.
func (as *aheads) reserve(l *Launch) *ahead {
	as.mu.Lock()
	defer as.mu.Unlock()
	now, held := l.store.Now(), 0
	if a := as.byScope[l.scope.Name]; a != nil && a.launch == l.head.Launch {
		a.used = now
		return nil
	}
	delete(as.byScope, l.scope.Name)
	for name, a := range as.byScope {
		if now.Sub(a.used) > aheadIdle {
			delete(as.byScope, name)
		} else {
			held += aheadBase + a.size
		}
	}
	if held >= maxAhead || l.head.Live {
		return nil
	}
	a := &ahead{launch: l.head.Launch, used: now, size: aheadPage * aheadPages}
	as.byScope[l.scope.Name] = a
	return a
}

func (as *aheads) fill(a *ahead, byContent map[string][]*Entry) {
	as.mu.Lock()
	defer as.mu.Unlock()
	a.byContent, a.size = byContent, 0
	for _, entries := range byContent {
		a.size += len(entries)
	}
}

// next returns the entry that a call should try, or nil. Like tryPage, it prefers the call's own ids. The entry
// stays until it has been taken, because the call may give up before that, and its retry must not get the one after.
func (as *aheads) next(l *Launch, r Request) *Entry {
	as.mu.Lock()
	defer as.mu.Unlock()
	a := as.byScope[l.scope.Name]
	if a == nil || a.launch != l.head.Launch || len(a.byContent[r.Content]) == 0 {
		return nil
	}
	entries := a.byContent[r.Content]
	return entries[max(0, slices.IndexFunc(entries[:min(len(entries), pageSize)], func(e *Entry) bool { return e.IDs == r.IDs }))]
}

// remove forgets an entry that a call has taken.
func (as *aheads) remove(l *Launch, e *Entry) {
	as.mu.Lock()
	defer as.mu.Unlock()
	a := as.byScope[l.scope.Name]
	if a == nil {
		return
	}
	entries := a.byContent[e.Content]
	if i := slices.Index(entries, e); i >= 0 {
		a.size--
		if a.byContent[e.Content] = slices.Delete(entries, i, i+1); len(entries) == 1 {
			delete(a.byContent, e.Content)
		}
	}
}

// forget sends a launch's further calls with some content to the index.
func (as *aheads) forget(l *Launch, content string) {
	as.mu.Lock()
	defer as.mu.Unlock()
	if a := as.byScope[l.scope.Name]; a != nil {
		a.size -= len(a.byContent[content])
		delete(a.byContent, content)
	}
}

// tryAhead gives the call the next entry that was read ahead, if it can. Calls that come while the entries are
// being read do not wait for them.
func (s *search) tryAhead(ctx context.Context) error {
	if a := s.aheads.reserve(s.Launch); a != nil {
		byContent, err := s.readAhead(ctx)
		if s.aheads.fill(a, byContent); err != nil {
			return err
		}
	}
	e := s.aheads.next(s.Launch, s.request)
	if e == nil {
		return nil
	}
	var err error
	if s.mayTake(e, nil) {
		err = s.try(ctx, e)
	}
	// Only the index can tell that the next call with a made-up key is a retry of this one.
	if s.found.Entry == nil || s.request.Kind.Lasting() && s.request.IDs != "" {
		s.aheads.forget(s.Launch, s.request.Content)
	} else {
		s.aheads.remove(s.Launch, e)
	}
	if errors.Is(err, errChanged) {
		return nil
	}
	return err
}

// readAhead returns the entries that the launch may take. It leaves out each content that has an open entry,
// or one that the launch has asked for already.
func (s *search) readAhead(ctx context.Context) (map[string][]*Entry, error) {
	byContent, pages := map[string][]*Entry{}, 0
	for number := int64(1); number < s.head.Number; number++ {
		for page, more := (store.Page{Limit: aheadPage}), true; more; {
			if pages++; pages+int(s.head.Number-1-number) > aheadPages {
				return nil, nil
			}
			members, err := s.store.Range(ctx, s.scope.launchIndex(number), page)
			if err != nil {
				return nil, err
			}
			for _, m := range members {
				if page.After = m.Cursor; !strings.HasPrefix(m.Key, s.scope.entryKey("")) {
					continue
				}
				e, err := s.decodeEntry(m.Key, m.Record)
				if err != nil {
					return nil, err
				}
				if e.Launch == number { // a resend is still listed under the launch of its first attempt
					byContent[e.Content] = append(byContent[e.Content], e)
				}
			}
			more = len(members) == aheadPage
		}
	}
	for content, entries := range byContent {
		var left []*Entry
		for _, e := range entries {
			if s.mayTake(e, entries[len(entries)-1:]) { // if any launch has passed e over, the last one's has
				left = append(left, e)
			}
		}
		byContent[content] = left
		if left == nil || slices.ContainsFunc(entries, func(e *Entry) bool { return e.isOpen() || s.HasAsked(e) }) {
			delete(byContent, content)
		}
	}
	return byContent, nil
}
