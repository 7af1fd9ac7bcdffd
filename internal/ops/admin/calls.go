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
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/internal/recovery/delivery"
	"github.com/toolgw/toolgw/internal/store"
)

// maxScanned is how many pending or unknown actions are read for one page of a list.
const maxScanned = 5000

// CallDetail is a call's record, and where its action stands now.
type CallDetail struct {
	audit.Record
	// ActionOutcome is empty if the call has no action that is still remembered.
	ActionOutcome call.Outcome `json:"action_outcome,omitempty"`
	// LacksResult is set if the action is done, and has no answer for its retries.
	LacksResult bool `json:"lacks_result,omitzero"`
	// SentAgainAs is the call that sent the action again after this one. Only that call can be resolved.
	SentAgainAs string `json:"sent_again_as,omitempty"`
	// Kept is set if the call was left for the gateway to send, or is the gateway's sending of such a call. The
	// former then has the delivery's outcome in place of the recorded one.
	Kept *Delivery `json:"delivery,omitempty"`
	// Retries is set while the action is unknown.
	*Retries
}

// Retries says whether an unknown action keeps its retries from the tool.
type Retries struct {
	Held bool `json:"retries_held"`
	// Until is zero if they are held until the action is resolved.
	Until time.Time `json:"retries_held_until,omitzero"`
	// Because says why they are not held.
	Because string `json:"retries_not_held_because,omitempty"`
}

// callsHandler lists and shows calls, and lets an operator resolve an unknown action or cancel a delivery.
type callsHandler struct {
	audit         *audit.Log
	actions       *idempotency.Actions
	approvals     *approval.Approvals
	deliveries    *delivery.Deliveries
	queue         deliveryList
	config        *config.Config
	resolveAction func(context.Context, idempotency.Action, pipeline.Resolution) error
	recorder      recorder
}

func (h callsHandler) list(c echo.Context) error {
	q, err := readQuery(c)
	if err != nil {
		return err
	}
	list := h.recordedCalls
	switch q.Outcome {
	case call.Pending:
		list = h.pendingCalls
	case call.Unknown:
		list = h.openActions
	}
	page, err := list(c.Request().Context(), q)
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, page)
}

// recordedCalls lists calls from the audit log.
func (h callsHandler) recordedCalls(ctx context.Context, q audit.Query) (Page[CallDetail], error) {
	h.audit.StoreCounts(ctx)
	outcome := q.Outcome
	q.Counts, q.Outcome = true, ""
	q.Where = func(r *audit.Call) bool { return outcome == "" || r.Outcome == outcome || leftToGateway(r) }
	records, next, err := lookAhead(q.Cursor, q.Limit, func(cursor string, limit int) ([]audit.Record, string, error) {
		q.Cursor, q.Limit = cursor, limit
		list, err := h.audit.List(ctx, q)
		return list.Records, list.Next, err
	})
	if errors.Is(err, audit.ErrBadCursor) {
		err = refusef(http.StatusBadRequest, "%v", audit.ErrBadCursor)
	}
	if err != nil {
		return Page[CallDetail]{}, err
	}
	rows, err := h.rows(ctx, records, outcome)
	return Page[CallDetail]{Items: rows, Next: next}, err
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

// openActions returns one row for each action that is pending or unknown now: that of its latest call.
// The audit log cannot answer that: it holds what each call was told at the time, and the action may
// have been resolved since.
func (h callsHandler) openActions(ctx context.Context, q audit.Query) (Page[CallDetail], error) {
	var page Page[CallDetail]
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
		selected := selects(record)
		// A full page ends only at the first row of the next, so that no cursor leads to nothing.
		if selected && len(page.Items) == q.Limit || scanned == maxScanned {
			page.Next = formatCursor(after)
			break
		}
		if selected {
			row, err := h.detail(record, action)
			if err != nil {
				return page, err
			}
			page.Items = append(page.Items, row)
		}
		scanned, after = scanned+1, action.Cursor
	}
	return page, nil
}

// detail adds to a call's record where its action stands.
func (h callsHandler) detail(record audit.Record, action idempotency.Action) (CallDetail, error) {
	detail := CallDetail{Record: record, ActionOutcome: action.Outcome, LacksResult: action.Outcome == call.Done && action.Response == nil}
	if action.SentAfter(record.ID, record.Follows) {
		detail.SentAgainAs = action.SentBy
	}
	if action.Outcome != call.Unknown {
		return detail, nil
	}
	retries, err := pipeline.RetriesOf(h.config, h.actions, action)
	detail.Retries = &Retries{Held: retries.Held, Because: retries.Why}
	if retries.For > 0 {
		detail.Until = time.Now().Add(retries.For).UTC().Truncate(time.Second)
	}
	return detail, err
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
	var action idempotency.Action
	if record.Action != "" {
		if action, _, err = h.actions.Find(ctx, record.ActionKey, record.Action); err != nil {
			return err
		}
	}
	detail, err := h.detail(record, action)
	if err != nil {
		return err
	}
	rows := []CallDetail{detail}
	if err := h.addDeliveries(ctx, rows); err != nil {
		return err
	}
	return reply(c, http.StatusOK, rows[0])
}
