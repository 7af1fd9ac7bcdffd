// Package telemetry provides a gateway's Prometheus metrics and OpenTelemetry traces. It uses no
// global registry or provider, so several gateways in one process each have their own.
package telemetry

import (
	"cmp"
	"net/http"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const (
	module = "github.com/toolgw/toolgw"
	// maxScrapes bounds the scrapes that are served at once, since they need no token.
	maxScrapes = 8
)

var durationBuckets = []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60}

// Labels name the series of a call. Each must come from the config or be a fixed word, never from
// an agent: a series stays in memory for good, and /metrics needs no token.
type Labels struct {
	Upstream, Tool, Decision, Outcome string
}

// Sample is what one call adds to its series.
type Sample struct {
	Duration time.Duration
	// Untimed leaves Duration out. It is for streams, which last as long as the agent likes.
	Untimed bool
	// Duplicate is set if the call was kept from repeating an action.
	Duplicate bool
}

// Metrics holds one gateway's metrics. Enter, Leave and Count do nothing on a nil Metrics.
type Metrics struct {
	handler  http.Handler
	inFlight atomic.Int64

	calls, duplicates  *prometheus.CounterVec
	durations          *prometheus.HistogramVec
	reloadOK, loadTime prometheus.Gauge

	mu     sync.RWMutex
	series map[Labels]series
}

// series caches the three metrics for one set of Labels, so that a call needs only one look-up.
type series struct {
	calls, duplicates prometheus.Counter
	duration          prometheus.Observer
}

// NewMetrics returns the metrics of a gateway that has just loaded its config.
func NewMetrics(sources Sources) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), newStateCollector(sources),
	)
	if sources.History != nil {
		registry.MustRegister(historyCollector(sources.History))
	}
	if sources.Forecast != nil {
		registry.MustRegister(spaceCollector(sources.Forecast))
	}
	with := promauto.With(registry)
	m := &Metrics{
		handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes, ErrorHandling: promhttp.ContinueOnError}),
		series:  map[Labels]series{},
		calls: with.NewCounterVec(prometheus.CounterOpts{
			Name: "toolgw_calls_total", Help: "Calls that have ended.",
		}, []string{"upstream", "tool", "decision", "outcome"}),
		duplicates: with.NewCounterVec(prometheus.CounterOpts{
			Name: "toolgw_duplicates_stopped_total", Help: "Calls that were not sent because their action already had been.",
		}, []string{"upstream", "tool"}),
		durations: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "toolgw_call_duration_seconds", Help: "Time from a call's arrival until it is recorded. Streams are left out.",
			Buckets: durationBuckets,
		}, []string{"upstream", "tool"}),
		reloadOK: with.NewGauge(prometheus.GaugeOpts{
			Name: "toolgw_config_last_reload_successful", Help: "1 unless the last reload was refused.",
		}),
		loadTime: with.NewGauge(prometheus.GaugeOpts{
			Name: "toolgw_config_last_reload_success_timestamp_seconds", Help: "When the config in force was loaded.",
		}),
	}
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "toolgw_calls_in_flight", Help: "Agents' calls that have not ended, open streams included.",
	}, func() float64 { return float64(m.inFlight.Load()) })
	if sources.DroppedLines != nil {
		with.NewCounterFunc(prometheus.CounterOpts{
			Name: "toolgw_log_lines_dropped_total", Help: "Lines of the process log that were dropped because it was not being read.",
		}, func() float64 { return float64(sources.DroppedLines()) })
	}
	with.NewGauge(prometheus.GaugeOpts{
		Name: "toolgw_build_info", Help: "Always 1.", ConstLabels: prometheus.Labels{"version": version(), "goversion": runtime.Version()},
	}).Set(1)
	m.Reloaded(true)
	return m
}

// ServeHTTP answers a scrape.
func (m *Metrics) ServeHTTP(w http.ResponseWriter, r *http.Request) { m.handler.ServeHTTP(w, r) }

// Enter counts a call as in flight until Leave.
func (m *Metrics) Enter() {
	if m != nil {
		m.inFlight.Add(1)
	}
}

// Leave undoes Enter.
func (m *Metrics) Leave() {
	if m != nil {
		m.inFlight.Add(-1)
	}
}

// Count counts a call that has ended. It allocates only for labels that are new.
func (m *Metrics) Count(labels Labels, sample Sample) {
	if m == nil {
		return
	}
	m.mu.RLock()
	s, ok := m.series[labels]
	m.mu.RUnlock()
	if !ok {
		s = m.addSeries(labels)
	}
	s.calls.Inc()
	if sample.Duplicate {
		s.duplicates.Inc()
	}
	if !sample.Untimed {
		s.duration.Observe(sample.Duration.Seconds())
	}
}

func (m *Metrics) addSeries(l Labels) series {
	upstream, tool := valid(l.Upstream), valid(l.Tool)
	s := series{
		calls:      m.calls.WithLabelValues(upstream, tool, l.Decision, l.Outcome),
		duplicates: m.duplicates.WithLabelValues(upstream, tool),
		duration:   m.durations.WithLabelValues(upstream, tool),
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.series[l] = s
	return s
}

// Reloaded notes how an attempt to load the config ended.
func (m *Metrics) Reloaded(ok bool) {
	m.reloadOK.Set(oneIf(ok))
	if ok {
		m.loadTime.SetToCurrentTime()
	}
}

// Release is the version of a released binary. It is set before any gateway opens.
var Release string

// version returns toolgw's version, even in another program that imports it as a library.
func version() string {
	var found string
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append([]*debug.Module{&build.Main}, build.Deps...) {
			if m.Path == module {
				found = m.Version
			}
		}
	}
	return cmp.Or(Release, found, "(devel)")
}

// valid makes text valid UTF-8. A single invalid string would make a whole scrape fail, or a
// whole batch of spans.
func valid(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
