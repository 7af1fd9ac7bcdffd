package proxy

import (
	"context"
	"sync"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/store"
)

// The writes of other replicas are looked for after a pause that doubles.
const (
	firstWritesPause   = 10 * time.Millisecond
	longestWritesPause = time.Second
)

// writes knows the sessions in which a server is working on a write. A server that is
// told to end such a session stops the write halfway, and never says what became of it.
type writes struct {
	store store.Store

	mu        sync.Mutex
	bySession map[string]*sessionWrites
}

type sessionWrites struct {
	count int
	// over is closed when count is back at zero.
	over chan struct{}
}

// begin notes a write in the session with a name, which is empty if there is no session.
func (w *writes) begin(session string) (end func()) {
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
	if s.count++; s.count == 1 && w.store.Shared() {
		go w.publish(session, s.over)
	}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if s.count--; s.count == 0 {
			close(s.over)
			delete(w.bySession, session)
		}
	}
}

func writesIndex(session string) string { return "mcp/writes/" + session }

// publish keeps a note in the store for other replicas. No call waits for it: if it is
// lost, the worst that follows is an unknown outcome.
func (w *writes) publish(session string, over <-chan struct{}) {
	ctx, key, index := context.Background(), "mcp/write/"+call.NewID("note"), writesIndex(session)
	for {
		_, _ = store.Swap(ctx, w.store, store.Write{
			Key: key, Blind: true, Token: store.NewToken(), Value: []byte{1}, TTL: signalLifetime, Join: []store.Place{{Index: index}},
		})
		select {
		case <-time.After(signalLifetime / 2):
		case <-over:
			_, _ = store.Swap(ctx, w.store, store.Write{Key: key, Blind: true, Leave: []string{index}})
			return
		}
	}
}

// await waits until no replica has a write in a session, and reports false if ctx ended first.
func (w *writes) await(ctx context.Context, session string) bool {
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

// deletion is the DELETE that ends a session.
type deletion struct {
	*exchange
	attempt pipeline.Attempt
}

// postponed waits for the session's writes. If they take longer than a client will wait,
// it reports true, and the DELETE is sent in the background once they are over. If they
// never are, the server is left to expire the session.
func (d deletion) postponed(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, keepAliveTime)
	defer cancel()
	if d.writes.await(ctx, d.session.name) {
		return false
	}
	d.background.start(d.upstream.Name, d.sendAfterWrites)
	return true
}

func (d deletion) sendAfterWrites(ctx context.Context) {
	waiting, cancel := context.WithTimeout(ctx, lateTime)
	defer cancel()
	if !d.writes.await(waiting, d.session.name) {
		return
	}
	ctx, cancel = context.WithTimeout(ctx, d.tool.Timeout)
	defer cancel()
	if d.session.detached {
		d.closeLinks(ctx)
		return
	}
	_, _, _ = d.transmit(ctx, d.attempt, listener{}) // nobody is left to tell
}
