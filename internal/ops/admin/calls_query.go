package admin

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/audit/terms"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/ops/traffic"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/recovery"
	"github.com/toolgw/toolgw/internal/redact"
)

// callQuery selects calls. Its Query has all that a record can tell.
type callQuery struct {
	audit.Query
	// outcome is the one that a call must have now.
	outcome call.Outcome
	// tool is as it was asked for, with or without its upstream.
	tool string
	// wholeRun is the run's id, of which Query.Run may have only a part. handle is set in that case.
	wholeRun, handle string
}

// queryName returns a parameter that holds a name, trimmed.
func queryName(c echo.Context, parameter string) string {
	return call.TrimName(c.QueryParam(parameter))
}

// asCode turns words as a page prints them, such as "Not run", into their code.
func asCode(words string) string {
	return strings.Join(strings.Fields(strings.ToLower(strings.ReplaceAll(words, "-", " "))), "_")
}

// readQuery reads the parameters that are compared with a record as they are.
func readQuery(c echo.Context) (q audit.Query, err error) {
	q = audit.Query{
		Agent: queryName(c, "agent"), User: queryName(c, "user"), Run: queryName(c, "run"),
		Upstream: queryName(c, "upstream"), Tool: queryName(c, "tool"), Cursor: c.QueryParam("cursor"),
	}
	if since := c.QueryParam("since"); since != "" {
		if q.Since, err = parseTime(since, time.Now()); err != nil {
			return q, refusef(http.StatusBadRequest, "since: %v", err)
		}
	}
	q.Limit, err = readLimit(c)
	return q, err
}

func readCallQuery(c echo.Context, runs *recovery.Runs) (q callQuery, err error) {
	if q.Query, err = readQuery(c); err != nil {
		return q, err
	}
	q.Value, q.outcome = queryName(c, "search"), call.Outcome(asCode(c.QueryParam("outcome")))
	if !slices.Contains([]call.Outcome{"", call.Done, call.Failed, call.NotRun, call.Pending, call.Unknown, recovery.OutcomeUndone}, q.outcome) {
		return q, refusef(http.StatusBadRequest, "%q is not an outcome: use done, failed, not_run, pending, unknown or undone", c.QueryParam("outcome"))
	}
	if err := terms.Check([]byte(q.Value)); err != nil && q.Value != "" {
		return q, refusef(http.StatusBadRequest, "%v: %v", audit.ErrBadValue, err)
	}
	decisions, err := readDecisions(c.QueryParam("decision"))
	if err != nil {
		return q, err
	}
	inGroup, err := readGroup(asCode(c.QueryParam("group")))
	if err != nil {
		return q, err
	}
	tool := q.Tool
	q.tool, q.Tool = tool, recordedTool(runs.Config, tool)
	q.Where = func(r *audit.Call) bool {
		return namesTool(tool, r.Upstream, r.Tool) && (decisions == nil || slices.Contains(decisions, r.Decision)) && inGroup(r)
	}
	id, err := recovery.RunOfHandle(c.Request().Context(), runs.Journal, q.Run)
	q.wholeRun, q.Run = cmp.Or(id.Whole, q.Run), cmp.Or(id.Redacted, runs.Redactor.Short(q.Run))
	if id.Whole != "" || q.Run != q.wholeRun && !redact.Altered([]byte(q.wholeRun)) {
		q.handle = recovery.HandleOf(runs.Journal, q.wholeRun)
	}
	return q, err
}

// recordedTool returns the tool that the records of a filter's calls have, so that the index can find them. It is
// empty if that is not sure, since both an upstream's name and a tool's may have dots.
func recordedTool(cfg *config.Config, filter string) string {
	upstream, tool, dotted := strings.Cut(filter, ".")
	switch u := cfg.Upstream(upstream); {
	case !dotted:
		return filter
	case u != nil && u.Listed(tool) != nil:
		return tool
	default:
		return ""
	}
}

// namesTool reports whether a filter is empty, or names a tool as TOOL or as UPSTREAM.TOOL.
func namesTool(filter, upstream, tool string) bool {
	return filter == "" || filter == tool || filter == upstream+"."+tool
}

// readDecisions takes a list with commas, and returns nil if that is empty.
func readDecisions(list string) (decisions []string, _ error) {
	for words := range strings.SplitSeq(list, ",") {
		switch decision := asCode(words); {
		case decision == "":
		case call.Code(decision).Exists(),
			slices.Contains([]string{pipeline.DecisionSent, pipeline.DecisionReplayed, pipeline.DecisionFallback, "passed", "closed"}, decision):
			decisions = append(decisions, decision)
		default:
			return nil, refusef(http.StatusBadRequest, "%q is not a decision: use sent, replayed, fallback, passed, closed or a problem code such as denied", words)
		}
	}
	return decisions, nil
}

// readGroup returns a function that reports whether the console's overview has counted a call in a group.
func readGroup(name string) (func(*audit.Call) bool, error) {
	if name == "" {
		return func(*audit.Call) bool { return true }, nil
	}
	kind, err := traffic.ParseKind(name)
	if err != nil {
		return nil, refusef(http.StatusBadRequest, "%v", err)
	}
	return func(r *audit.Call) bool {
		isIntent := r.Decision == pipeline.DecisionSent && r.Attempts == 0
		return !isIntent && traffic.KindOf(r.Decision, r.Attempts, r.Outcome) == kind
	}, nil
}
