package audit

import (
	"bytes"
	"io"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const (
	maxCopyBatches = 8192
	maxCopyBytes   = 8 << 20
	copyDrainTime  = time.Second
)

const copyIncomplete = "the audit file is missing records; the store has them"

// copier writes batches to Options.Copy without ever making the log wait.
type copier struct {
	out     io.Writer
	logger  *slog.Logger
	batches chan []byte
	size    atomic.Int64
	done    chan struct{}

	// offered counts the records given to add. Of those, copied are in the copy, and missed
	// never will be.
	offered, copied, missed atomic.Int64
	warning                 rate.Sometimes
}

func newCopier(out io.Writer, logger *slog.Logger) *copier {
	c := &copier{out: out, logger: logger, done: make(chan struct{}), warning: rate.Sometimes{Interval: time.Minute}}
	if out != nil {
		c.batches = make(chan []byte, maxCopyBatches)
	}
	return c
}

func countLines(lines []byte) int64 { return int64(bytes.Count(lines, []byte{'\n'})) }

// add queues lines for the copy, or drops them if it is too far behind. add and close must be
// called from the same goroutine.
func (c *copier) add(lines []byte) {
	if c.out == nil {
		return
	}
	c.offered.Add(countLines(lines))
	if c.size.Load() >= maxCopyBytes || len(c.batches) == cap(c.batches) {
		c.miss(lines, "it is not being read fast enough")
		return
	}
	c.size.Add(int64(len(lines)))
	c.batches <- lines
}

func (c *copier) run() {
	defer close(c.done)
	if c.out == nil {
		return
	}
	torn := false
	for lines := range c.batches {
		c.size.Add(-int64(len(lines)))
		text := lines
		if torn {
			text = append([]byte{'\n'}, lines...)
		}
		n, err := c.out.Write(text)
		if n > 0 {
			torn = text[n-1] != '\n'
		}
		if err != nil {
			c.miss(lines, err.Error())
			continue
		}
		c.copied.Add(countLines(lines))
	}
}

func (c *copier) miss(lines []byte, cause string) {
	missed := c.missed.Add(countLines(lines))
	c.warning.Do(func() { c.logger.Warn(copyIncomplete, "cause", cause, "records", missed) })
}

// close waits up to copyDrainTime for run to finish, and reports all that the copy lacks. A Write
// that blocks cannot be interrupted, so its goroutine is left running.
func (c *copier) close() {
	if c.out != nil {
		close(c.batches)
	}
	select {
	case <-c.done:
	case <-time.After(copyDrainTime):
	}
	if missing := c.offered.Load() - c.copied.Load(); missing > 0 {
		c.logger.Warn(copyIncomplete, "records", missing)
	}
}
