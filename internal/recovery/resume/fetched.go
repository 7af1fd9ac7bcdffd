package resume

import (
	"sync"

	"github.com/toolgw/toolgw/internal/store"
)

const (
	// maxFetched bounds the bytes of the answers that a gateway has read ahead.
	maxFetched = 32 << 20
	// fetchedBase is what an answer counts for besides its bytes.
	fetchedBase = 200
)

// fetched holds the answers that came from the archive along with one that was asked for. A launch asks in much
// the same order as the last one did, so most of its calls find theirs here. Each is used only if the store's
// stub names it, so none is ever out of date.
type fetched struct {
	mu sync.Mutex
	// Once newer has half of maxFetched, it takes the place of older. Both are by key.
	newer, older map[string]store.Record
	newerBytes   int
}

func (f *fetched) add(answers []store.Member) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, m := range answers {
		size := fetchedBase + len(m.Value)
		if size > maxFetched/2 {
			continue
		}
		if f.newer == nil || f.newerBytes+size > maxFetched/2 {
			f.newer, f.older, f.newerBytes = map[string]store.Record{}, f.newer, 0
		}
		f.newer[m.Key], f.newerBytes = m.Record, f.newerBytes+size
	}
}

// remove returns the answer under a key, or the zero Record.
func (f *fetched) remove(key string) store.Record {
	f.mu.Lock()
	defer f.mu.Unlock()
	answer, ok := f.newer[key]
	if !ok {
		answer = f.older[key]
	}
	delete(f.newer, key)
	delete(f.older, key)
	return answer
}
