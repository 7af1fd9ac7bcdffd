package forecast

import "time"

const (
	// steps is how many intervals a trend divides its window into.
	steps = 8
	// reach is how many of its own windows a trend may look ahead. Twenty seconds of growth can show that the
	// store will be full within hours, but it takes an hour to say anything about next month.
	reach = 1000
)

// windows are the lengths of time over which growth is measured. Each half of the longest holds a day and a night.
var windows = []time.Duration{20 * time.Second, 5 * time.Minute, time.Hour, 48 * time.Hour}

type sample struct {
	at   time.Time
	used int64
}

// trend follows a store's size over one window.
type trend struct {
	window  time.Duration
	samples []sample // the oldest first
}

// add keeps a sample if a step has passed, or nearly so, since a ticker's ticks are not exact.
func (t *trend) add(s sample) {
	if n := len(t.samples); n > 0 && s.at.Sub(t.samples[n-1].at) < t.window/steps-sampleEvery/2 {
		return
	}
	t.samples = append(t.samples[max(len(t.samples)-steps, 0):], s)
}

// rate returns the growth in bytes a second, in the half of the window that had less of it. So one burst of
// calls, or one compaction, is no trend. It is zero until a whole window has passed.
func (t *trend) rate() float64 {
	if len(t.samples) <= steps {
		return 0
	}
	between := func(a, b sample) float64 { return float64(b.used-a.used) / b.at.Sub(a.at).Seconds() }
	return min(between(t.samples[0], t.samples[steps/2]), between(t.samples[steps/2], t.samples[steps]))
}
