package breaker

import (
	"testing"
	"time"
)

func TestEveryOpeningIsReportedOnce(t *testing.T) {
	onBench(t, func(b *bench) {
		b.send(2, "a", "", "/tags", status(503))
		b.want("names before it opens", len(b.TakeOpened()), 0)
		b.send(1, "a", "", "/tags", status(503))
		time.Sleep(settings.Cooldown + time.Second)
		b.want("names after its cooldown", len(b.TakeOpened()), 1)
		b.want("names at the next look", len(b.TakeOpened()), 0)

		b.want("failed trials", b.send(1, "a", "", "/tags", status(503)), 1)
		time.Sleep(settings.Cooldown + time.Second)
		b.want("good trials", b.send(1, "a", "", "/tags", status(200)), 1)
		b.want("names after it has opened again and closed", len(b.TakeOpened()), 1)
	})
}
