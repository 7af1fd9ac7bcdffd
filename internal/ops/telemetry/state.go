package telemetry

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/toolgw/toolgw/internal/store/forecast"
)

const (
	// Anyone can scrape, so scrapes must not be able to load the store. Counting stops at
	// maxBacklog, and a count is reused for backlogAge.
	maxBacklog = 1000
	backlogAge = 5 * time.Second
	storeTime  = 2 * time.Second
)

// Sources are asked when the metrics are scraped.
type Sources struct {
	// Breakers names the state of each breaker.
	Breakers func() map[string]string
	// Backlog counts up to limit of each kind. It fails if the store is not available.
	Backlog func(ctx context.Context, limit int) (Backlog, error)
	// DroppedLines counts the lines that the process log has dropped.
	DroppedLines func() int64
	// Forecast says how large the store is, and when it will be full. It may be nil.
	Forecast func() forecast.Forecast
	// Skew is how far the store's wall clock is ahead of the gateway's.
	Skew func() time.Duration
	// Lost reports whether the store has a loss that no operator has accepted.
	Lost func() bool
	// History measures the move to PostgreSQL.
	History func(context.Context) History
}

// Backlog is what waits for an operator.
type Backlog struct {
	Unknown, Approvals int
	// Deliveries counts the stored calls that the gateway has yet to send, by upstream.
	Deliveries map[string]int64
}

// stateCollector provides the metrics that are worked out at each scrape: the breakers' states, and
// what waits for an operator.
type stateCollector struct {
	sources                                                       Sources
	breaker, storeUp, storeLost, unknown, approvals, skew, queued *prometheus.Desc

	mu      sync.Mutex
	counted time.Time
	backlog Backlog
	up      bool
}

func newStateCollector(sources Sources) *stateCollector {
	return &stateCollector{
		sources:   sources,
		breaker:   prometheus.NewDesc("toolgw_breaker_state", "1 for the state that a breaker is in.", []string{"breaker", "state"}, nil),
		storeUp:   prometheus.NewDesc("toolgw_store_up", "1 while the store answers, has room and takes audit records.", nil, nil),
		storeLost: prometheus.NewDesc("toolgw_store_lost", "1 from when the store is found to have lost data until an operator accepts that.", nil, nil),
		unknown:   prometheus.NewDesc("toolgw_unknown_actions", "Unresolved actions in the store, counted up to 1000.", nil, nil),
		approvals: prometheus.NewDesc("toolgw_pending_approvals", "Pending approvals in the store, counted up to 1000.", nil, nil),
		queued:    prometheus.NewDesc("toolgw_queued_calls", "Stored calls that the gateway has yet to send.", []string{"upstream"}, nil),
		skew:      prometheus.NewDesc("toolgw_store_clock_skew_seconds", "How far the store's clock is ahead of the gateway's.", nil, nil),
	}
}

// Describe implements prometheus.Collector.
func (c *stateCollector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{c.breaker, c.storeUp, c.storeLost, c.unknown, c.approvals, c.skew, c.queued} {
		out <- desc
	}
}

// Collect implements prometheus.Collector.
func (c *stateCollector) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	for name, current := range c.sources.Breakers() {
		for _, state := range []string{"closed", "open", "half_open"} {
			gauge(c.breaker, oneIf(state == current), valid(name), state)
		}
	}
	backlog, up := c.count()
	gauge(c.storeUp, oneIf(up))
	gauge(c.storeLost, oneIf(c.sources.Lost()))
	if up { // while the store is down the counts are not known, and a zero would mislead
		gauge(c.skew, c.sources.Skew().Round(time.Millisecond).Seconds())
		gauge(c.unknown, float64(backlog.Unknown))
		gauge(c.approvals, float64(backlog.Approvals))
		for upstream, n := range backlog.Deliveries {
			gauge(c.queued, float64(n), valid(upstream))
		}
	}
}

func (c *stateCollector) count() (_ Backlog, up bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.counted) >= backlogAge {
		ctx, cancel := context.WithTimeout(context.Background(), storeTime)
		defer cancel()
		backlog, err := c.sources.Backlog(ctx, maxBacklog)
		c.backlog, c.up, c.counted = backlog, err == nil, time.Now()
	}
	return c.backlog, c.up
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
