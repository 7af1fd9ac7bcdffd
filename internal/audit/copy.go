package audit

import (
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

// copier writes batches to Options.Copy without ever making the log wait.
type copier struct {
	out     io.Writer
	logger  *slog.Logger
	batches chan []byte
	size    atomic.Int64
	done    chan struct{}

	dropped atomic.Int64
	warning rate.Sometimes
}

func newCopier(out io.Writer, logger *slog.Logger) *copier {
	c := &copier{out: out, logger: logger, done: make(chan struct{}), warning: rate.Sometimes{Interval: time.Minute}}
	if out != nil {
		c.batches = make(chan []byte, maxCopyBatches)
	}
	return c
}

// add queues lines for the copy, or drops them if it is too far behind. add and close must be
// called from the same goroutine.
func (c *copier) add(lines []byte) {
	if c.out == nil {
		return
	}
	if c.size.Load() >= maxCopyBytes || len(c.batches) == cap(c.batches) {
		// Warn from another goroutine, because the process's own log may go to the same
		// blocked pipe.
		if c.dropped.Add(1) == 1 {
			go c.warn("it is not being read fast enough")
		}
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
	var torn bool
	var reported int64
	for lines := range c.batches {
		c.size.Add(-int64(len(lines)))
		if torn {
			lines = append([]byte{'\n'}, lines...)
		}
		n, err := c.out.Write(lines)
		if n > 0 {
			torn = lines[n-1] != '\n'
		}
		if err != nil {
			reported = c.dropped.Add(1)
			c.warn(err.Error())
		} else if dropped := c.dropped.Load(); dropped > reported {
			reported = dropped
			c.warn("it is not being read fast enough")
		}
	}
}

func (c *copier) warn(cause string) {
	c.warning.Do(func() {
		c.logger.Warn("the audit file is missing records; the store has them", "cause", cause, "batches", c.dropped.Load())
	})
}

// close waits up to copyDrainTime for run to finish. A Write that blocks cannot be
// interrupted, so its goroutine is left running.
func (c *copier) close() {
	if c.out != nil {
		close(c.batches)
	}
	select {
	case <-c.done:
	case <-time.After(copyDrainTime):
	}
}
