package console

import (
	"io"
	"time"

	"github.com/toolgw/toolgw/internal/recovery"
)

// beatInterval is how often a rollback's page is sent a sign of life. rollback.js warns when they stop.
const beatInterval = time.Second

// streamReport follows a rollback. It sends the browser a row for each step, and a sign of life while
// an undo takes its time.
func (v *visit) streamReport(page *rollbackPage, answer io.ReadCloser) {
	steps := make(chan recovery.Progress)
	go func() {
		defer close(steps)
		page.follow(answer, func(step recovery.Progress) { steps <- step })
	}()
	for beats := time.Tick(beatInterval); ; {
		select {
		case <-beats:
			v.write(execute("rollback-beat", struct{}{}))
		case step, more := <-steps:
			if !more {
				return
			}
			v.write(execute("rollback-step", step))
		}
	}
}
