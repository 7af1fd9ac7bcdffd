package console

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/toolgw/toolgw/internal/ops/traffic"
)

const bars = 60

// span is a stretch of time that a page can cover.
type span struct {
	ID, Label string
	// Bar is the time that one bar of a chart covers, and Per is the same in words.
	Bar time.Duration
	Per string
}

// chosenSpan returns the span that the page's address names, or else the first.
func (v *visit) chosenSpan(spans []span) span {
	chosen := slices.IndexFunc(spans, func(s span) bool { return s.ID == v.r.Form.Get("last") })
	return spans[max(chosen, 0)]
}

var overviewSpans = []span{
	{"1h", "hour", time.Minute, "minute"},
	{"6h", "6 hours", 6 * time.Minute, "6 minutes"},
	{"24h", "24 hours", traffic.Retention / bars, "24 minutes"},
}

type overviewPage struct {
	Span                span
	Spans               []span
	Traffic, Duplicates chart
	Breakers            []breakerRow
	// Since is the search term for the calls that the counts cover.
	Since string
}

type breakerRow struct {
	Name, State string
	// Open holds the x position of each bar during which the breaker was open.
	Open []int
}

func overview(v *visit) error {
	// The counts below do not come through the API, so nothing checks a permission for them.
	// completeFrame comes first because it fails for an operator who may not view.
	f, err := v.completeFrame(frame{Title: "Overview", Section: "overview", Live: true})
	if err != nil {
		return err
	}
	page := overviewPage{Span: v.chosenSpan(overviewSpans), Spans: overviewSpans}
	sum, err := v.console.traffic.Sum(v.ctx(), bars, page.Span.Bar)
	if err != nil {
		return err
	}
	page.Since = "since:" + sum.Periods[0].Start.UTC().Format(time.RFC3339)
	page.Traffic = newChart("Calls by decision", sum.Periods, allSeries)
	page.Duplicates = newChart("Duplicates stopped", sum.Periods, allSeries[traffic.Duplicate:][:1])

	open := map[string][]int{}
	for _, u := range v.console.upstreams {
		open[u.Name] = nil
	}
	for name := range sum.Breakers {
		open[name] = nil
	}
	for i, period := range sum.Periods {
		for _, name := range period.Open {
			open[name] = append(open[name], i*barPitch)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(open)) {
		page.Breakers = append(page.Breakers, breakerRow{name, cmp.Or(sum.Breakers[name], traffic.Closed), open[name]})
	}
	render(v, http.StatusOK, "overview", f, page)
	return nil
}
