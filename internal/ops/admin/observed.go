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
	// One summary reads at most maxSummarized calls, and has rows for at most
	// maxSummaryRows tools.
	maxSummarized  = 1_000_000
	maxSummaryRows = 2000
)

// Observed sums up one tool's calls: those made in observe mode that enforce mode would have
// treated differently, and those that were stopped as retries but may have been meant.
type Observed struct {
	ID       string `json:"id"`
	Upstream string `json:"upstream"`
	// Tool is the method and path of a route that is not listed.
	Tool string `json:"tool"`
	// Calls counts the calls made in observe mode.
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

// Doubtful counts a tool's calls that were stopped as retries but may have been meant. It gives
// two lines of config to choose from: one sends such calls, and one stops them without doubt.
type Doubtful struct {
	Calls int `json:"calls"`
	// Example is the latest of them.
	Example     string `json:"example"`
	SendRepeats string `json:"send_repeats"`
	StopRepeats string `json:"stop_repeats"`
}

// Summary holds figures that were worked out from the audit log. Partial is set if there were
// too many calls to read, so that only the newest were counted.
type Summary[T any] struct {
	Items   []T  `json:"items"`
	Partial bool `json:"partial"`
}

func (h policyHandler) observed(c echo.Context) error {
	q, err := readQuery(c)
	if err != nil {
		return err
	}
	rows := map[string]*Observed{}
	var summary Summary[*Observed]
	q.Limit = maxPage
	for read := 0; !summary.Partial; {
		list, err := h.audit.List(c.Request().Context(), q)
		if err != nil {
			return err
		}
		records, next := list.Records, list.Next
		for _, r := range records {
			if r.Type == audit.TypeCall && (r.Observed || r.Doubtful) {
				tool := pipeline.ToolOf(h.config, r.Call)
				rowOf(rows, tool).add(r, tool)
			}
		}
		if next == "" {
			break
		}
		read += len(records)
		q.Cursor, summary.Partial = next, read >= maxSummarized
	}
	summary.Items = slices.SortedFunc(maps.Values(rows), func(a, b *Observed) int { return cmp.Compare(a.ID, b.ID) })
	return reply(c, http.StatusOK, summary)
}

// otherTools names the row that sums up all the tools beyond the first maxSummaryRows.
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
	o.Calls++
	if r.Would == "" {
		return
	}
	o.Would[r.Would]++
	o.Example = cmp.Or(o.Example, r.ID)
	if r.Rule != "" {
		o.Rules[r.Rule]++
	}
}
