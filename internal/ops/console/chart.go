package console

import (
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/ops/traffic"
)

// A chart is an SVG that is stretched to fit the page, so these sizes are in its own units. Its
// labels are HTML outside the SVG, so that they are not stretched with it.
const (
	barPitch    = 10
	chartHeight = 100
	timeFormat  = "15:04"
)

// series is one colour of a chart.
type series struct {
	Kind         traffic.Kind
	Class, Label string
	Total        int64
}

var allSeries = []series{
	{Kind: traffic.Sent, Class: "sent", Label: "Sent"},
	{Kind: traffic.Duplicate, Class: "duplicate", Label: "Duplicates stopped"},
	{Kind: traffic.Fallback, Class: "fallback", Label: "Fallbacks"},
	{Kind: traffic.Held, Class: "held", Label: "Held or queued"},
	{Kind: traffic.Refused, Class: "quiet", Label: "Refused"},
	{Kind: traffic.ToolError, Class: "error", Label: "Tool errors"},
	{Kind: traffic.Unanswered, Class: "bad", Label: "No answer"},
}

// chart has a stacked bar for each period.
type chart struct {
	Name   string
	Width  int
	Series []series
	Bars   []bar
	Total  int64
	// Scale labels the grid from the top, and Times the bars from the left.
	Scale []int64
	Times []string
}

type bar struct {
	X      int
	Title  string
	Pieces []piece
}

type piece struct {
	Class     string
	Y, Height float64
}

func newChart(name string, periods []traffic.Period, shown []series) chart {
	c := chart{Name: name, Width: len(periods) * barPitch, Series: slices.Clone(shown)}
	var tallest int64
	for _, p := range periods {
		var height int64
		for i, s := range shown {
			height += p.Calls[s.Kind]
			c.Series[i].Total += p.Calls[s.Kind]
		}
		tallest, c.Total = max(tallest, height), c.Total+height
	}
	top := roundUp(tallest)
	c.Scale = []int64{top, top / 2, 0}
	for i, p := range periods {
		b, y, parts := bar{X: i*barPitch + 1}, float64(chartHeight), []string{p.Start.UTC().Format(timeFormat) + " UTC"}
		for _, s := range shown {
			if calls := p.Calls[s.Kind]; calls > 0 {
				height := float64(calls) * chartHeight / float64(top)
				y -= height
				b.Pieces, parts = append(b.Pieces, piece{s.Class, y, height}), append(parts, s.Label+": "+number(calls))
			}
		}
		b.Title = strings.Join(parts, " · ")
		if b.Pieces != nil {
			c.Bars = append(c.Bars, b)
		}
	}
	for i := range 5 {
		c.Times = append(c.Times, periods[i*(len(periods)-1)/4].Start.UTC().Format(timeFormat))
	}
	return c
}

// roundUp returns the top of a chart's scale: a round number that is at least n. It is even, so
// that the middle line gets a whole number too.
func roundUp(n int64) int64 {
	for scale := int64(1); ; scale *= 10 {
		for _, step := range []int64{4, 6, 8, 10, 12, 16, 20, 30} {
			if step*scale >= n {
				return step * scale
			}
		}
	}
}
