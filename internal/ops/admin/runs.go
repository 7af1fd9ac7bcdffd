package admin

import (
	"errors"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/labstack/echo/v4"

	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/recovery"
	"github.com/toolgw/toolgw/internal/store/keyring"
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

// runsHandler lists runs, shows their journals, sums them up and rolls them back.
type runsHandler struct {
	runs     *recovery.Runs
	journal  *journal.Journal
	keys     *keyring.Keyring
	recorder recorder
}

func (h runsHandler) list(c echo.Context) error {
	after, limit, err := readPage(c)
	if err != nil {
		return err
	}
	heads, next, err := h.journal.Heads(c.Request().Context(), after, limit)
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, Page[journal.Head]{Items: heads, Next: formatCursor(next)})
}

// readJournal takes the run's id from the query and not the path, since an agent may put any
// character in it.
func (h runsHandler) readJournal(c echo.Context) (recovery.Journal, error) {
	journal := recovery.Journal{ID: h.recorder.clean(queryName(c, "run")), Time: time.Now().UTC()}
	if journal.ID == "" {
		return journal, refusef(http.StatusBadRequest, "name a run")
	}
	steps, err := h.runs.Steps(c.Request().Context(), recovery.Scope{Run: queryName(c, "run")})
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

func (h runsHandler) show(c echo.Context) error {
	journal, err := h.readJournal(c)
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, journal)
}

// snapshot answers with a run's journal and a signature over it.
func (h runsHandler) snapshot(c echo.Context) error {
	shown, err := h.readJournal(c)
	if err != nil {
		return err
	}
	line, err := json.Marshal(shown, httpio.Lenient)
	if err != nil {
		return err
	}
	return c.Blob(http.StatusOK, "application/x-ndjson", journal.Sign(line, h.keys.Signer()))
}

func (h runsHandler) report(c echo.Context) error {
	q, err := readQuery(c)
	if err != nil {
		return err
	}
	figures, partial, err := h.runs.Report(c.Request().Context(), q.Since)
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, Summary[recovery.RunFigures]{Items: figures, Partial: partial})
}

// rollback answers with a line of JSON for each step, as it is dealt with.
func (h runsHandler) rollback(c echo.Context) error {
	request, err := decode[RollbackRequest](c)
	if err != nil {
		return err
	}
	scope, what, err := request.scope()
	if err != nil {
		return err
	}
	op := h.recorder.operation(c, "rollback", what, request.Reason)
	if !request.DryRun {
		if _, err := op.commit(c.Request().Context()); err != nil {
			return err
		}
	}
	out := c.Response()
	r := recovery.Rollback{Scope: scope, DryRun: request.DryRun, Skip: request.Skip, Operator: op.operator, Reason: op.reason}
	err = h.runs.Rollback(c.Request().Context(), r, func(progress recovery.Progress) {
		out.Header().Set(echo.HeaderContentType, "application/x-ndjson")
		line, _ := json.Marshal(progress, httpio.Lenient) // it holds only strings, so it cannot fail
		_, _ = out.Write(append(line, '\n'))              // if the operator has left, the context ends the rollback
		out.Flush()
	})
	if err != nil {
		return op.refuse(c.Request().Context(), scopeError(what, err))
	}
	return nil
}

// scope returns the writes that the request covers, and words for them such as "run task-1".
func (r RollbackRequest) scope() (scope recovery.Scope, what string, _ error) {
	r.Run, r.Agent = call.TrimName(r.Run), call.TrimName(r.Agent)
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
