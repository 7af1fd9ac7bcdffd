package console

import (
	"io"
	"time"

	"github.com/toolgw/toolgw/internal/recovery"
)

// beatInterval is how often a rollback's page is sent a sign of life. The style sheet shows a warning
// once five seconds have passed without one. That needs no script, and works for a gateway that has
// died, one that hangs, and a connection that is lost.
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
