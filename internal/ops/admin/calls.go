package admin

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/internal/recovery"
	"github.com/toolgw/toolgw/internal/recovery/delivery"
	"github.com/toolgw/toolgw/internal/store"
)

// CallDetail is a call's record, and where its action stands now. Its Outcome is the present one, and may be
// recovery.OutcomeUndone.
type CallDetail struct {
	audit.Record
	// RecordedOutcome is what the agent was told at the time. An action that is still running has none.
	RecordedOutcome call.Outcome `json:"recorded_outcome,omitempty"`
	recovery.UndoStatus
	// RunHandle names the call's run, if the record shows its id partly redacted.
	RunHandle string `json:"run_handle,omitempty"`
	// Summary is a line about the call's arguments. In a search it begins with the field that has the value.
	Summary string `json:"summary,omitempty"`
	// SettledBy is the operator, or the part of the gateway, that gave the action its outcome. Lists have
	// neither it nor SettledReason.
	SettledBy     string `json:"settled_by,omitempty"`
	SettledReason string `json:"settled_reason,omitempty"`
	// ActionOutcome is empty if the call has no action that is still remembered.
	ActionOutcome call.Outcome `json:"action_outcome,omitempty"`
	// LacksResult is set if the action is done, and has no answer for its retries.
	LacksResult bool `json:"lacks_result,omitzero"`
	// SentAgainAs is the call that sent the action again after this one. Only that call can be resolved.
	SentAgainAs string `json:"sent_again_as,omitempty"`
	// Kept is set if the call was left for the gateway to send, or is the gateway's sending of such a call.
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

// callsHandler shows calls, and lets an operator resolve an unknown action or cancel a delivery.
type callsHandler struct {
	audit         *audit.Log
	actions       *idempotency.Actions
	approvals     *approval.Approvals
	deliveries    *delivery.Deliveries
	queue         deliveryList
	rows          callRows
	resolveAction func(context.Context, idempotency.Action, pipeline.Resolution) error
	recorder      recorder
}

// findCall returns a call's audit record. A call that is still running, or whose gateway died,
// has none yet, so findCall makes one from the intent that is stored with the call's action. It does
// so too if the log cannot be read, so that an unknown action can be resolved while PostgreSQL is away.
func (h callsHandler) findCall(ctx context.Context, id string) (audit.Record, error) {
	record, found, failure := h.audit.Find(ctx, id)
	if found {
		return record, nil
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
	if failure != nil {
		return record, failure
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
	rows, err := h.rows.of(ctx, []audit.Record{record}, "")
	isOpen := action.Outcome == call.Pending || action.Outcome == call.Unknown
	if err != nil && (!isOpen || !errors.Is(err, store.ErrHistoryAway)) { // an open action's own record says how it stands
		return err
	}
	row := &rows[0]
	if err := h.rows.addAction(row, action); err != nil {
		return err
	}
	if !isOpen && record.Action != "" && (record.Outcome == call.Pending || record.Outcome == call.Unknown || row.Recovered) {
		if err := h.addSettler(ctx, row); err != nil {
			return err
		}
	}
	return reply(c, http.StatusOK, row)
}

// addSettler names who gave a call's action the outcome that it has. The log also has the decisions that came too
// late, so it takes the first one that fits.
func (h callsHandler) addSettler(ctx context.Context, row *CallDetail) error {
	outcome := row.Outcome
	if outcome == recovery.OutcomeUndone {
		outcome = call.Done
	}
	for r, err := range h.audit.About(ctx, row.Action) {
		if err != nil {
			return err
		}
		if pipeline.ResolvedAs(r) == outcome {
			row.SettledBy, row.SettledReason = r.Operator, r.Reason
			break
		}
	}
	return nil
}
