package telemetry

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// historyAge is how long a measure of the history is reused, so that scrapes cannot load the store.
const historyAge = time.Second

// History is the state of the move to PostgreSQL.
type History struct {
	// InUse is false for a gateway whose history stays in its store.
	InUse, Up, Lost bool
	// Keys counts the journal records and pointers that this gateway has yet to move.
	Keys int
	// Counted is false if Redis could not be asked for the backlog.
	Counted bool
	Records int64
	Age     time.Duration
}

// historyCollector provides metrics that are absent unless the history moves.
func historyCollector(measure func(context.Context) History) prometheus.Collector {
	up := prometheus.NewDesc("toolgw_history_up", "1 while this gateway can use the history's PostgreSQL.", nil, nil)
	lost := prometheus.NewDesc("toolgw_history_lost", "1 while PostgreSQL lacks history that was moved to it, until an operator accepts that.", nil, nil)
	records := prometheus.NewDesc("toolgw_history_backlog_records", "Audit records of all gateways that have yet to move to PostgreSQL.", nil, nil)
	age := prometheus.NewDesc("toolgw_history_backlog_age_seconds", "The age of the oldest audit record that has yet to move.", nil, nil)
	keys := prometheus.NewDesc("toolgw_history_unmoved_keys", "Journal records and pointers that this gateway has yet to move.", nil, nil)
	var mu sync.Mutex
	var h History
	var measured time.Time
	return prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(measured) >= historyAge {
			ctx, cancel := context.WithTimeout(context.Background(), storeTime)
			defer cancel()
			h, measured = measure(ctx), time.Now()
		}
		if h.InUse {
			out <- prometheus.MustNewConstMetric(up, prometheus.GaugeValue, oneIf(h.Up))
			out <- prometheus.MustNewConstMetric(lost, prometheus.GaugeValue, oneIf(h.Lost))
			out <- prometheus.MustNewConstMetric(keys, prometheus.GaugeValue, float64(h.Keys))
		}
		if h.Counted {
			out <- prometheus.MustNewConstMetric(records, prometheus.GaugeValue, float64(h.Records))
			out <- prometheus.MustNewConstMetric(age, prometheus.GaugeValue, h.Age.Round(time.Millisecond).Seconds())
		}
	})
}
