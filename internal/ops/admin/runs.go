package admin

import (
	"errors"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/labstack/echo/v4"

	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/recovery"
)

// RollbackRequest names a run, or else an agent and how far back to go: a duration,
// or a time in RFC 3339.
type RollbackRequest struct {
	Run    string   `json:"run,omitempty"`
	Agent  string   `json:"agent,omitempty"`
	Since  string   `json:"since,omitempty"`
	DryRun bool     `json:"dry_run,omitzero"`
	Skip   []string `json:"skip,omitempty"`
	Reason string   `json:"reason,omitempty"`
}

func (s *Server) listRuns(c echo.Context) error {
	after, limit, err := readPage(c)
	if err != nil {
		return err
	}
	heads, next, err := s.Journal.Heads(c.Request().Context(), after, limit)
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, Page[journal.Head]{Items: heads, Next: formatCursor(next)})
}

// journal takes the run from the query, since an agent may put anything in its id.
func (s *Server) journal(c echo.Context) (recovery.Journal, error) {
	journal := recovery.Journal{ID: s.text(c.QueryParam("run")), Time: time.Now().UTC()}
	if journal.ID == "" {
		return journal, refusef(http.StatusBadRequest, "name a run")
	}
	steps, err := s.Runs.Steps(c.Request().Context(), recovery.Scope{Run: c.QueryParam("run")})
	if err == nil && len(steps) == 0 {
		err = recovery.ErrNoSteps
	}
	for _, step := range steps {
		journal.Steps = append(journal.Steps, step.Shown())
	}
	return journal, scopeError("run "+journal.ID, err)
}

func scopeError(what string, err error) error {
	switch {
	case errors.Is(err, recovery.ErrNoSteps):
		return refusef(http.StatusNotFound, "there is no %s on record", what)
	case errors.Is(err, recovery.ErrTooManyCalls), errors.Is(err, recovery.ErrNoSuchStep):
		return refusef(http.StatusUnprocessableEntity, "%v", err)
	default:
		return err
	}
}

func (s *Server) showRun(c echo.Context) error {
	journal, err := s.journal(c)
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, journal)
}

func (s *Server) snapshotRun(c echo.Context) error {
	shown, err := s.journal(c)
	if err != nil {
		return err
	}
	line, err := json.Marshal(shown, httpio.Lenient)
	if err != nil {
		return err
	}
	return c.Blob(http.StatusOK, "application/x-ndjson", journal.Sign(line, s.Keys.Signer()))
}

func (s *Server) reportRuns(c echo.Context) error {
	q, err := readQuery(c)
	if err != nil {
		return err
	}
	var summary Summary[recovery.RunFigures]
	if summary.Items, summary.Partial, err = s.Runs.Report(c.Request().Context(), q.Since); err != nil {
		return err
	}
	return reply(c, http.StatusOK, summary)
}

// rollback answers with a line of JSON for each step, as it is dealt with.
func (s *Server) rollback(c echo.Context) error {
	request, err := decode[RollbackRequest](c)
	if err != nil {
		return err
	}
	scope, what, err := request.scope()
	if err != nil {
		return err
	}
	op := s.operation(c, "rollback", what, request.Reason)
	if !request.DryRun {
		if _, err := op.commit("")(c.Request().Context()); err != nil {
			return err
		}
	}
	out := c.Response()
	r := recovery.Rollback{Scope: scope, DryRun: request.DryRun, Skip: request.Skip, Operator: op.operator, Reason: op.reason}
	err = s.Runs.Rollback(c.Request().Context(), r, func(progress recovery.Progress) {
		out.Header().Set(echo.HeaderContentType, "application/x-ndjson")
		line, _ := json.Marshal(progress, httpio.Lenient) // strings only
		_, _ = out.Write(append(line, '\n'))              // an operator who has left ends the context
		out.Flush()
	})
	if err != nil {
		return op.refuse(c, scopeError(what, err))
	}
	return nil
}

func (r RollbackRequest) scope() (scope recovery.Scope, what string, _ error) {
	if r.Run != "" && r.Agent == "" && r.Since == "" {
		return recovery.Scope{Run: r.Run}, "run " + r.Run, nil
	}
	if r.Run != "" || r.Agent == "" || r.Since == "" {
		return scope, "", refusef(http.StatusBadRequest, "name a run, or else both an agent and a time to go back (--agent and --since)")
	}
	if since, err := time.Parse(time.RFC3339, r.Since); err == nil {
		return recovery.Scope{Agent: r.Agent, Since: since}, "write of agent " + r.Agent + " since " + r.Since, nil
	}
	age, err := config.ParseDuration(r.Since)
	if err != nil {
		return scope, "", refusef(http.StatusBadRequest, "since: %v", err)
	}
	return recovery.Scope{Agent: r.Agent, Since: time.Now().Add(-age)}, "write of agent " + r.Agent + " in the last " + r.Since, nil
}
