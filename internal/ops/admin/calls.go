package admin

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/store"
)

// maxScanned is how many pending or unknown actions are read for one page of a list.
const maxScanned = 5000

// CallDetail is a call's record, and where its action stands now.
type CallDetail struct {
	audit.Record
	// ActionOutcome is empty if the call has no action that is still remembered.
	ActionOutcome call.Outcome `json:"action_outcome,omitempty"`
}

// ResolveRequest gives an unknown action its outcome: done or not_run.
type ResolveRequest struct {
	Outcome call.Outcome `json:"outcome"`
	Force   bool         `json:"force,omitzero"`
	Reason  string       `json:"reason,omitempty"`
}

// Resolution is the answer to a ResolveRequest.
type Resolution struct {
	ID      string       `json:"id"`
	Outcome call.Outcome `json:"outcome"`
}

// callsHandler lists and shows calls, and lets an operator resolve an unknown action.
type callsHandler struct {
	audit         *audit.Log
	actions       *idempotency.Actions
	resolveAction resolveFunc
	recorder      recorder
}

func (h callsHandler) list(c echo.Context) error {
	q, err := readQuery(c)
	if err != nil {
		return err
	}
	var page Page[audit.Record]
	if q.Outcome == call.Unknown || q.Outcome == call.Pending {
		page, err = h.openActions(c.Request().Context(), q)
	} else {
		h.audit.StoreCounts(c.Request().Context())
		q.Counts = true
		page.Items, page.Next, err = h.audit.List(c.Request().Context(), q)
	}
	if errors.Is(err, audit.ErrBadCursor) {
		return refusef(http.StatusBadRequest, "%v", audit.ErrBadCursor)
	}
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, page)
}

// queryName returns a parameter that holds a name, trimmed.
func queryName(c echo.Context, parameter string) string {
	return call.TrimName(c.QueryParam(parameter))
}

func readQuery(c echo.Context) (audit.Query, error) {
	q := audit.Query{
		Agent: queryName(c, "agent"), User: queryName(c, "user"), Run: queryName(c, "run"),
		Upstream: queryName(c, "upstream"), Tool: queryName(c, "tool"),
		Outcome: call.Outcome(c.QueryParam("outcome")), Cursor: c.QueryParam("cursor"),
	}
	if !slices.Contains([]call.Outcome{"", call.Done, call.Failed, call.NotRun, call.Pending, call.Unknown}, q.Outcome) {
		return q, refusef(http.StatusBadRequest, "%q is not an outcome: use done, failed, not_run, pending or unknown", q.Outcome)
	}
	if since := c.QueryParam("since"); since != "" {
		age, err := config.ParseDuration(since)
		if err != nil {
			return q, refusef(http.StatusBadRequest, "since: %v", err)
		}
		q.Since = time.Now().Add(-age)
	}
	var err error
	q.Limit, err = readLimit(c)
	return q, err
}

// openActions returns one row for each action that is pending or unknown now. The audit log
// cannot answer that: it holds what each call was told at the time, and the action may have
// been resolved since.
func (h callsHandler) openActions(ctx context.Context, q audit.Query) (Page[audit.Record], error) {
	var page Page[audit.Record]
	after, err := parseCursor(q.Cursor)
	if err != nil {
		return page, err
	}
	scanned, selects := 0, h.audit.Filter(q)
	for action, err := range h.actions.Open(ctx, q.Outcome, after) {
		if err != nil {
			return page, err
		}
		record, err := pipeline.IntentRecord(action)
		if err != nil {
			return page, err
		}
		if selects(record) {
			page.Items = append(page.Items, record)
		}
		scanned++
		if len(page.Items) == q.Limit || scanned == maxScanned {
			page.Next = formatCursor(action.Cursor)
			break
		}
	}
	return page, nil
}

// findCall returns a call's audit record. A call that is still running, or whose gateway died,
// has none yet, so findCall makes one from the intent that is stored with the call's action.
func (h callsHandler) findCall(ctx context.Context, id string) (audit.Record, error) {
	record, found, err := h.audit.Find(ctx, id)
	if found || err != nil {
		return record, err
	}
	for _, outcome := range []call.Outcome{call.Pending, call.Unknown} {
		for action, err := range h.actions.Open(ctx, outcome, store.Cursor{}) {
			if err != nil {
				return record, err
			}
			if action.Call == id || action.ID == id {
				return pipeline.IntentRecord(action)
			}
		}
	}
	return record, refusef(http.StatusNotFound, "there is no call %q; the id is in the Toolgw-Call-Id header of its answer, and a refusal in a flood is only counted", id)
}

func (h callsHandler) show(c echo.Context) error {
	ctx := c.Request().Context()
	record, err := h.findCall(ctx, c.Param("id"))
	if err != nil {
		return err
	}
	detail := CallDetail{Record: record}
	if record.Action != "" {
		action, _, err := h.actions.Find(ctx, record.ActionKey, record.Action)
		if err != nil {
			return err
		}
		detail.ActionOutcome = action.Outcome
	}
	return reply(c, http.StatusOK, detail)
}

func (h callsHandler) resolve(c echo.Context) error {
	request, err := decode[ResolveRequest](c)
	if err != nil {
		return err
	}
	if request.Outcome != call.Done && request.Outcome != call.NotRun {
		return refusef(http.StatusBadRequest, "the outcome must be done or not_run")
	}
	command := "resolve " + string(request.Outcome)
	if request.Force {
		command += " by force"
	}
	ctx, op := c.Request().Context(), h.recorder.operation(c, command, c.Param("id"), request.Reason)

	action, err := h.actionOf(ctx, c.Param("id"))
	if err != nil {
		return op.refuse(ctx, err)
	}
	err = h.resolveAction(ctx, action, request.Outcome, request.Force, op.commit)
	if errors.Is(err, idempotency.ErrCannotResolve) {
		err = refusef(http.StatusConflict, "%v", err)
	}
	if err != nil {
		return op.refuse(ctx, err)
	}
	return reply(c, http.StatusOK, Resolution{ID: action.ID, Outcome: request.Outcome})
}

// actionOf returns the action that a call belongs to. It returns the zero Action, which cannot
// be resolved, if that action is no longer remembered.
func (h callsHandler) actionOf(ctx context.Context, callID string) (idempotency.Action, error) {
	record, err := h.findCall(ctx, callID)
	if err != nil {
		return idempotency.Action{}, err
	}
	if record.Action == "" {
		return idempotency.Action{}, refusef(http.StatusConflict, "call %s belongs to no action: it was a read, or was refused", record.ID)
	}
	action, _, err := h.actions.Find(ctx, record.ActionKey, record.Action)
	return action, err
}
