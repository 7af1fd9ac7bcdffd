package telemetry

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/forecast"
)

// spaceCollector provides the size of the store, and when it will be full. They are absent while the store does not tell.
func spaceCollector(latest func() forecast.Forecast) prometheus.Collector {
	used := prometheus.NewDesc("toolgw_store_used_bytes", "The size of the store.", nil, nil)
	free := prometheus.NewDesc("toolgw_store_free_bytes", "How much more the store can take before calls are refused.", nil, nil)
	fullIn := prometheus.NewDesc("toolgw_store_full_in_seconds", "When the store will be full at the present rate; +Inf if retention frees it in time.", nil, nil)
	return prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		if f := latest(); f.Space != (store.Space{}) {
			out <- prometheus.MustNewConstMetric(used, prometheus.GaugeValue, float64(f.Used))
			out <- prometheus.MustNewConstMetric(free, prometheus.GaugeValue, float64(max(f.Free, 0)))
			out <- prometheus.MustNewConstMetric(fullIn, prometheus.GaugeValue, f.FullIn)
		}
	})
}
