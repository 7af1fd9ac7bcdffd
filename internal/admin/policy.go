package admin

import (
	"cmp"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/internal/audit"
)

const (
	// maxSummarized bounds the calls that one summary reads, and maxSummaryRows the
	// tools that it tells apart.
	maxSummarized  = 1_000_000
	maxSummaryRows = 2000
)

// Policy is the text of one version of the policy.
type Policy struct {
	ID      string `json:"id"`
	Current bool   `json:"current"`
	Text    string `json:"text"`
}

// Observed sums up what enforce would have changed for one tool.
type Observed struct {
	ID       string `json:"id"`
	Upstream string `json:"upstream"`
	// Tool is the method and path of a route that is not listed.
	Tool  string `json:"tool"`
	Calls int    `json:"calls"`
	// Would counts the calls by the decision that they would have got, and Rules by
	// the rule that would have made it.
	Would map[string]int `json:"would"`
	Rules map[string]int `json:"rules"`
	// Example is the latest call that would have been changed.
	Example string `json:"example,omitempty"`
}

// Summary covers the newest calls only if it is Partial.
type Summary[T any] struct {
	Items   []T  `json:"items"`
	Partial bool `json:"partial"`
}

func (s *Server) showPolicy(c echo.Context) error {
	current := s.Config.Policy
	policy := Policy{ID: c.Param("version")}
	if policy.ID == "current" || policy.ID == current.Version {
		policy = Policy{ID: current.Version, Current: true, Text: current.Text}
	} else {
		var err error
		if policy.Text, err = authz.FindPolicy(c.Request().Context(), s.Store, s.Keys, policy.ID); err != nil {
			return err
		}
	}
	if policy.Text == "" {
		return refusef(http.StatusNotFound, "no policy has the version %q; a call's record gives it as policy_version", policy.ID)
	}
	return reply(c, http.StatusOK, policy)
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
			if r.Type == audit.TypeCall && r.Observed {
				rowOf(rows, r).add(r)
			}
		}
		if read += len(records); q.Cursor == "" {
			break
		}
	}
	summary.Items = slices.SortedFunc(maps.Values(rows), func(a, b *Observed) int { return cmp.Compare(a.ID, b.ID) })
	return reply(c, http.StatusOK, summary)
}

func rowOf(rows map[string]*Observed, r audit.Record) *Observed {
	tool := cmp.Or(r.Tool, r.Method+" "+routeOf(r.Path))
	if rows[r.Upstream+"."+tool] == nil && len(rows) >= maxSummaryRows {
		tool = "(others)"
	}
	id := r.Upstream + "." + tool
	if rows[id] == nil {
		rows[id] = &Observed{ID: id, Upstream: r.Upstream, Tool: tool, Would: map[string]int{}, Rules: map[string]int{}}
	}
	return rows[id]
}

// idSegment is a segment with a digit in it, but for a version such as v1.
var idSegment = regexp.MustCompile(`/(v\d+\b|[^/]*\d[^/]*)`)

// routeOf guesses the route of a path, so that its calls share a row.
func routeOf(path string) string {
	return idSegment.ReplaceAllStringFunc(path, func(segment string) string {
		if strings.HasPrefix(segment, "/v") && strings.Trim(segment[2:], "0123456789") == "" {
			return segment
		}
		return "/{id}"
	})
}

func (o *Observed) add(r audit.Record) {
	if o.Calls++; r.Would == "" {
		return
	}
	o.Would[r.Would]++
	o.Example = cmp.Or(o.Example, r.ID)
	if r.Rule != "" {
		o.Rules[r.Rule]++
	}
}
