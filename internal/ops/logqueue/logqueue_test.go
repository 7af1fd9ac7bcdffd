package logqueue

import (
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// pipe takes delay over each line, and none until it is opened.
type pipe struct {
	opened chan struct{}
	delay  time.Duration

	mu    sync.Mutex
	lines []string
}

func newPipe(delay time.Duration) (*pipe, *Queue) {
	p := &pipe{opened: make(chan struct{}), delay: delay}
	return p, For(slog.New(slog.NewTextHandler(p, nil)))
}

func (p *pipe) Write(line []byte) (int, error) {
	<-p.opened
	time.Sleep(p.delay)
	p.mu.Lock()
	defer p.mu.Unlock()
	_, text, _ := strings.Cut(strings.TrimSpace(string(line)), "msg=")
	p.lines = append(p.lines, text)
	return len(line), nil
}

func (p *pipe) read() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lines
}

func TestAHealthyLogHasEachLineAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, q := newPipe(time.Millisecond)
		close(p.opened)
		log := q.Logger().With("a", 1).WithGroup("g")
		for i := range 2 * maxLines {
			log.Debug("below the level")
			log.Info("line", "n", i)
			if lines := p.read(); len(lines) != i+1 || lines[i] != fmt.Sprint("line a=1 g.n=", i) {
				t.Fatalf("after line %d the log has %d, and ends in %q", i, len(lines), lines[len(lines)-1])
			}
		}
		if For(q.Logger()) != q || For(log) == q {
			t.Error("only the queue's own logger may be taken for the queue")
		}
	})
}

func TestABlockedLogHoldsUpNobodyAndSaysWhatItDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, q := newPipe(0)
		began := time.Now()
		for range 1 + maxLines + 7 {
			q.Logger().Info("line")
		}
		if took := time.Since(began); took != patience {
			t.Errorf("logging took %v", took)
		}
		q.Flush()
		q.Flush()
		if took := time.Since(began); took != blockedTime {
			t.Errorf("flushing took %v", took)
		}
		close(p.opened)
		synctest.Wait()
		q.Logger().Info("after")
		lines := p.read()
		if len(lines) != maxLines+3 || !strings.HasSuffix(lines[maxLines+1], " lines=7") || lines[maxLines+2] != "after" || q.Dropped() != 7 {
			t.Errorf("%d lines were dropped, and the log has %d, ending in %q", q.Dropped(), len(lines), lines[len(lines)-2:])
		}
	})
}

func TestFlushWaitsForASlowLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, q := newPipe(100 * time.Millisecond)
		close(p.opened)
		for range 30 {
			q.Logger().Info("line")
		}
		q.Flush()
		if lines := p.read(); len(lines) != 30 {
			t.Errorf("the log has %d lines", len(lines))
		}
	})
}
