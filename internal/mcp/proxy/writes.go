package proxy

import (
	"context"
	"sync"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
)

const (
	// The store is polled for the writes of other replicas, with a pause that doubles.
	firstWritesPause   = 10 * time.Millisecond
	longestWritesPause = time.Second
	// writeNoteLifetime is how long the note of a running write outlasts a replica that has died.
	writeNoteLifetime = time.Minute
)

// runningWrites knows the sessions in which a server is working on a write. Such a session must
// not be ended yet: the server would stop the write halfway, and never say what became of it.
type runningWrites struct {
	store store.Store

	mu        sync.Mutex
	bySession map[string]*sessionWrites
}

type sessionWrites struct {
	count int
	// over is closed when count is back at zero.
	over chan struct{}
}

func newRunningWrites(s store.Store) *runningWrites {
	return &runningWrites{store: s, bySession: map[string]*sessionWrites{}}
}

// begin counts a write in the session with a name, until end is called. The name is empty if there
// is no session.
func (w *runningWrites) begin(session string) (end func()) {
	if session == "" {
		return func() {}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	s := w.bySession[session]
	if s == nil {
		s = &sessionWrites{over: make(chan struct{})}
		w.bySession[session] = s
	}
	s.count++
	if s.count == 1 && w.store.Shared() {
		go w.publish(session, s.over)
	}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		s.count--
		if s.count == 0 {
			close(s.over)
			delete(w.bySession, session)
		}
	}
}

func writesIndex(session string) string { return "mcp/writes/" + session }

// publish keeps a note in the store until over is closed, so that other replicas know of the
// session's writes. No call waits for the note: if it is lost, the worst that follows is an
// unknown outcome.
func (w *runningWrites) publish(session string, over <-chan struct{}) {
	ctx, key, index := context.Background(), "mcp/write/"+call.NewID("note"), writesIndex(session)
	for {
		_, _ = store.Swap(ctx, w.store, store.Write{
			Key: key, Blind: true, Token: store.NewToken(), Value: []byte{1}, TTL: writeNoteLifetime, Join: []store.Place{{Index: index}},
		})
		select {
		case <-time.After(writeNoteLifetime / 2):
		case <-over:
			_, _ = store.Swap(ctx, w.store, store.Write{Key: key, Blind: true, Leave: []string{index}})
			return
		}
	}
}

// await waits until no replica has a write in a session, and reports false if ctx ended first.
func (w *runningWrites) await(ctx context.Context, session string) bool {
	w.mu.Lock()
	s := w.bySession[session]
	w.mu.Unlock()
	if s != nil {
		select {
		case <-s.over:
		case <-ctx.Done():
			return false
		}
	}
	for pause := firstWritesPause; w.store.Shared(); pause = min(2*pause, longestWritesPause) {
		if notes, err := w.store.Range(ctx, writesIndex(session), store.Page{Limit: 1}); err == nil && len(notes) == 0 {
			break
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return false
		}
	}
	return true
}
