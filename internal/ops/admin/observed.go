package admin

import (
	"cmp"
	"maps"
	"net/http"
	"slices"

	"github.com/labstack/echo/v4"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call/guess"
	"github.com/toolgw/toolgw/internal/pipeline"
)

const (
	// maxSummarized bounds the calls that one summary reads, and maxSummaryRows the
	// tools that it tells apart.
	maxSummarized  = 1_000_000
	maxSummaryRows = 2000
)

// Observed sums up what enforce would have changed for one tool, and its doubtful stops.
type Observed struct {
	ID       string `json:"id"`
	Upstream string `json:"upstream"`
	// Tool is the method and path of a route that is not listed.
	Tool string `json:"tool"`
	// Calls counts those in observe mode.
	Calls int `json:"calls"`
	// Would counts the calls by the decision that they would have got, and Rules by
	// the rule that would have made it.
	Would map[string]int `json:"would"`
	Rules map[string]int `json:"rules"`
	// Example is the latest call that would have been changed.
	Example string `json:"example,omitempty"`
	// Doubtful is nil unless calls were stopped as retries that may have been meant.
	Doubtful *Doubtful `json:"doubtful,omitempty"`
}

// Doubtful counts a tool's doubtful stops, and gives the two lines of config that settle them.
type Doubtful struct {
	Calls int `json:"calls"`
	// Example is the latest of them.
	Example     string `json:"example"`
	SendRepeats string `json:"send_repeats"`
	StopRepeats string `json:"stop_repeats"`
}

// Summary covers the newest calls only if it is Partial.
type Summary[T any] struct {
	Items   []T  `json:"items"`
	Partial bool `json:"partial"`
}

func (s *Server) observed(c echo.Context) error {
	q, err := readQuery(c)
	if err != nil {
		return err
	}
	rows := map[string]*Observed{}
	var summary Summary[*Observed]
	for read := 0; !summary.Partial; summary.Partial = read >= maxSummarized {
		q.Limit = maxPage
		var records []audit.Record
		if records, q.Cursor, err = s.Audit.List(c.Request().Context(), q); err != nil {
			return err
		}
		for _, r := range records {
			if r.Type == audit.TypeCall && (r.Observed || r.Doubtful) {
				tool := pipeline.ToolOf(s.Config, r.Call)
				rowOf(rows, tool).add(r, tool)
			}
		}
		if read += len(records); q.Cursor == "" {
			break
		}
	}
	summary.Items = slices.SortedFunc(maps.Values(rows), func(a, b *Observed) int { return cmp.Compare(a.ID, b.ID) })
	return reply(c, http.StatusOK, summary)
}

// otherTools is the row of the tools beyond maxSummaryRows.
const otherTools = "(others)"

func rowOf(rows map[string]*Observed, tool guess.Tool) *Observed {
	name := tool.String()
	if rows[tool.Upstream+"."+name] == nil && len(rows) >= maxSummaryRows {
		name = otherTools
	}
	id := tool.Upstream + "." + name
	if rows[id] == nil {
		rows[id] = &Observed{ID: id, Upstream: tool.Upstream, Tool: name, Would: map[string]int{}, Rules: map[string]int{}}
	}
	return rows[id]
}

func (o *Observed) add(r audit.Record, tool guess.Tool) {
	if r.Doubtful && o.Tool != otherTools {
		if o.Doubtful == nil {
			o.Doubtful = &Doubtful{Example: r.ID, SendRepeats: tool.Line(guess.SendRepeats), StopRepeats: tool.Line(guess.StopRepeats)}
		}
		o.Doubtful.Calls++
	}
	if !r.Observed {
		return
	}
	if o.Calls++; r.Would == "" {
		return
	}
	o.Would[r.Would]++
	o.Example = cmp.Or(o.Example, r.ID)
	if r.Rule != "" {
		o.Rules[r.Rule]++
	}
}
