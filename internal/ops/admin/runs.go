package admin

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/labstack/echo/v4"

	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/recovery"
	"github.com/toolgw/toolgw/internal/redact"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// RollbackRequest names a run, or else an agent and how far back to go: a duration,
// or a time in RFC 3339.
type RollbackRequest struct {
	Run   string `json:"run,omitempty"`
	Agent string `json:"agent,omitempty"`
	Since string `json:"since,omitempty"`
	// Now is the client's clock, by which a time in Since is read. If it is zero, the gateway's is used.
	Now    time.Time `json:"now,omitzero"`
	DryRun bool      `json:"dry_run,omitzero"`
	Skip   []string  `json:"skip,omitempty"`
	Reason string    `json:"reason,omitempty"`
	// Plan is as in recovery.Rollback.
	Plan string `json:"plan,omitempty"`
}

// runsHandler lists runs, shows their journals, sums them up and rolls them back.
type runsHandler struct {
	runs       *recovery.Runs
	journal    *journal.Journal
	keys       *keyring.Keyring
	recorder   recorder
	findPolicy recovery.FindPolicy
}

func (h runsHandler) list(c echo.Context) error {
	after, limit, err := readPage(c)
	if err != nil {
		return err
	}
	heads, next, err := lookAhead(after, limit, func(after store.Cursor, limit int) ([]journal.Head, store.Cursor, error) {
		return h.journal.Heads(c.Request().Context(), after, limit)
	})
	if err != nil {
		return err
	}
	runs, err := recovery.Describe(c.Request().Context(), h.runs, heads)
	if err != nil {
		return err
	}
	if len(runs) < len(heads) {
		next = runs[len(runs)-1].Cursor
	}
	return reply(c, http.StatusOK, Page[recovery.Run]{Items: runs, Next: formatCursor(next)})
}

// namedRun returns the id of the run that a request names, and that id as it may be shown. The id is
// in the query and not the path, since an agent may put any character in it.
func (h runsHandler) namedRun(c echo.Context) (run, name string, _ error) {
	run = queryName(c, "run")
	if run == "" {
		return "", "", refusef(http.StatusBadRequest, "name a run")
	}
	id, err := recovery.RunOfHandle(c.Request().Context(), h.journal, run)
	return cmp.Or(id.Whole, run), cmp.Or(id.Redacted, h.recorder.clean(run)), err
}

func scopeError(what string, err error) error {
	switch {
	case errors.Is(err, recovery.ErrNoSteps) && redact.Altered([]byte(what)):
		return refusef(http.StatusNotFound, "there is no %s on record; a run whose id is partly redacted goes by its handle in the list of runs, or by its whole id", what)
	case errors.Is(err, recovery.ErrNoSteps):
		return refusef(http.StatusNotFound, "there is no %s on record", what)
	case errors.Is(err, recovery.ErrTooManyCalls), errors.Is(err, recovery.ErrTooLarge), errors.Is(err, recovery.ErrNoSuchStep):
		return refusef(http.StatusUnprocessableEntity, "%v", err)
	case errors.Is(err, recovery.ErrPlanChanged):
		return refusef(http.StatusConflict, "%v", err)
	default:
		return err
	}
}

func (h runsHandler) show(c echo.Context) error {
	run, name, err := h.namedRun(c)
	if err != nil {
		return err
	}
	header := c.Response().Header()
	header.Set(echo.HeaderContentType, echo.MIMEApplicationJSON)
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	return scopeError("run "+name, h.runs.WriteJournal(c.Request().Context(), c.Response(), run, name))
}

// snapshot answers with a run's case file and a signature over it.
func (h runsHandler) snapshot(c echo.Context) error {
	run, name, err := h.namedRun(c)
	if err != nil {
		return err
	}
	file, err := h.runs.CaseFile(c.Request().Context(), run, name, h.findPolicy)
	if err != nil {
		return scopeError("run "+name, err)
	}
	line, err := json.Marshal(file, httpio.Lenient, json.Deterministic(true))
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
	if request.Run, err = revocableRun(c.Request().Context(), h.journal, h.recorder.redactor, call.TrimName(request.Run)); err != nil {
		return err
	}
	scope, what, err := request.scope()
	if err != nil {
		return err
	}
	op := h.recorder.operation(c, "rollback", what, request.Reason)
	what = h.recorder.clean(what)
	if !request.DryRun {
		if _, err := op.commit(c.Request().Context()); err != nil {
			return err
		}
	}
	out := c.Response()
	r := recovery.Rollback{Scope: scope, DryRun: request.DryRun, Skip: request.Skip, Plan: request.Plan, Operator: op.operator, Reason: op.reason}
	r.BeforeUndo = func() { // the operator learns that the rollback has begun, even if the gateway dies in its first undo
		if !out.Committed {
			out.Header().Set(echo.HeaderContentType, "application/x-ndjson")
			out.WriteHeader(http.StatusOK)
			out.Flush()
		}
	}
	report := func(progress recovery.Progress) {
		r.BeforeUndo()
		line, _ := json.Marshal(progress, httpio.Lenient) // it holds only strings, so it cannot fail
		_, _ = out.Write(append(line, '\n'))              // if the operator has left, the context ends the rollback
		out.Flush()
	}
	err = h.runs.Rollback(c.Request().Context(), r, report)
	if err != nil && out.Committed { // the connection is then broken, which alone would not say why
		report(recovery.Progress{State: recovery.CutShort, Detail: Explain(err, h.recorder.redactor).Detail})
	}
	if errors.Is(err, store.ErrHistoryAway) && !request.DryRun {
		err = fmt.Errorf("the rollback has not finished, and its run or agent stays revoked: %w", err)
	}
	if errors.Is(err, recovery.ErrNoSteps) && scope.Agent != "" && !request.DryRun {
		return refusef(http.StatusNotFound, "there is no %s on record; the agent is revoked until you restore it", what)
	}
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
		return scope, "", refusef(http.StatusBadRequest, "name a run, or else both an agent and a time to go back to")
	}
	if since, err := time.Parse(time.RFC3339, r.Since); err == nil {
		return recovery.Scope{Agent: r.Agent, Since: since.Add(r.clientLag())}, "write of agent " + r.Agent + " since " + r.Since, nil
	}
	age, err := config.ParseDuration(r.Since)
	if err != nil {
		return scope, "", refusef(http.StatusBadRequest, "since: %v", err)
	}
	return recovery.Scope{Agent: r.Agent, Since: time.Now().Add(-age)}, "write of agent " + r.Agent + " in the last " + r.Since, nil
}

// clientLag returns how far the client's clock is behind this gateway's. A small difference is taken
// for the time that the request was on its way.
func (r RollbackRequest) clientLag() time.Duration {
	lag := time.Since(r.Now)
	if r.Now.IsZero() || lag < 2*time.Second && lag > 0 {
		return 0
	}
	return min(lag, lag.Truncate(time.Second)) // err towards the earlier time, which misses no write
}
