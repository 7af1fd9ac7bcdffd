// Package logqueue keeps a process log that blocks, such as a pipe that nobody reads, from holding
// up the gateway.
//
// Lines are written by another goroutine. While the log keeps up, whoever logs a line waits for it to
// be written, so even a process that is killed has lost none. Once a line takes longer than patience,
// nobody waits until the log has caught up. Lines beyond maxLines are then dropped and counted.
package logqueue

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

const (
	patience = 20 * time.Millisecond
	maxLines = 8192
	// Flush gives up on a line that has been blocked for blockedTime, and on all after flushTime.
	blockedTime = time.Second
	flushTime   = 5 * time.Second
)

// Queue holds the lines of one log. It is safe for concurrent use, and needs no closing.
type Queue struct {
	out     slog.Handler
	dropped atomic.Int64

	mu    sync.Mutex
	lines []*line
	// writing is when the line that is being written was begun. It is zero while run is not running.
	writing time.Time
	// behind is set from a line that was not written in time until the queue is empty.
	behind bool
	// unreported counts the lines that were dropped since the last one that was queued.
	unreported int
}

type line struct {
	write   func()
	written chan struct{}
}

// For returns a queue in front of log. If log came from a queue, it returns that queue.
func For(log *slog.Logger) *Queue {
	if h, ok := log.Handler().(handler); ok && h.root {
		return h.queue
	}
	return &Queue{out: log.Handler()}
}

// Logger returns the logger that writes through the queue.
func (q *Queue) Logger() *slog.Logger { return slog.New(handler{queue: q, out: q.out, root: true}) }

// Dropped returns how many lines have been dropped in all.
func (q *Queue) Dropped() int64 { return q.dropped.Load() }

// Do treats write as a line of the log. It is for other output to the same place.
func (q *Queue) Do(write func()) {
	l, wait := q.add(write)
	if !wait {
		return
	}
	select {
	case <-l.written:
	case <-time.After(patience):
		q.mu.Lock()
		defer q.mu.Unlock()
		q.behind = !q.writing.IsZero()
	}
}

// add queues a line or drops it, and reports whether to wait for it.
func (q *Queue) add(write func()) (l *line, wait bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.lines) >= maxLines {
		q.unreported++
		q.dropped.Add(1)
		return nil, false
	}
	q.reportDropped()
	l = q.push(write)
	if q.writing.IsZero() {
		q.writing = time.Now()
		go q.run()
	}
	return l, !q.behind
}

// push adds a line at the end. The caller holds mu.
func (q *Queue) push(write func()) *line {
	l := &line{write: write, written: make(chan struct{})}
	q.lines = append(q.lines, l)
	return l
}

// reportDropped queues a line in the place of those that are missing. The caller holds mu.
func (q *Queue) reportDropped() {
	if q.unreported == 0 {
		return
	}
	notice := slog.NewRecord(time.Now(), slog.LevelError, "lines of this log were dropped, because it was not being read", 0)
	notice.Add("lines", q.unreported)
	q.unreported = 0
	q.push(func() { _ = q.out.Handle(context.Background(), notice) })
}

func (q *Queue) run() {
	for l := q.next(); l != nil; l = q.next() {
		l.write()
		close(l.written)
	}
}

// next returns the line to write now, or nil if run is to end.
func (q *Queue) next() *line {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.lines) == 0 {
		q.reportDropped()
	}
	if len(q.lines) == 0 {
		q.lines, q.writing, q.behind = nil, time.Time{}, false
		return nil
	}
	l := q.lines[0]
	q.lines[0] = nil
	q.lines, q.writing = q.lines[1:], time.Now()
	return l
}

// Flush waits until every line is written, unless the log is blocked. Call it before the process exits.
func (q *Queue) Flush() {
	for began := time.Now(); time.Since(began) < flushTime && q.progressing(); {
		time.Sleep(time.Millisecond)
	}
}

// progressing reports whether a line is being written that has not been blocked for long.
func (q *Queue) progressing() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return !q.writing.IsZero() && time.Since(q.writing) < blockedTime
}

// handler is a slog.Handler that writes through a queue.
type handler struct {
	queue *Queue
	out   slog.Handler
	// root is set unless attributes or a group have been added.
	root bool
}

func (h handler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.out.Enabled(ctx, level)
}

func (h handler) Handle(ctx context.Context, r slog.Record) error {
	r = r.Clone()
	h.queue.Do(func() { _ = h.out.Handle(ctx, r) }) // slog ignores a handler's errors too
	return nil
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{queue: h.queue, out: h.out.WithAttrs(attrs)}
}

func (h handler) WithGroup(name string) slog.Handler {
	return handler{queue: h.queue, out: h.out.WithGroup(name)}
}
