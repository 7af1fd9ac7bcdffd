package admin

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/internal/recovery/delivery"
)

// sendingWait is how long a cancel waits for a try to end. Most tries at a tool that is away fail at once.
const sendingWait = 3 * time.Second

// CancelRequest withdraws a call that the gateway has yet to send.
type CancelRequest struct {
	Reason string `json:"reason,omitempty"`
}

// cancel succeeds only if the gateway will not send the call. It may be repeated.
func (h callsHandler) cancel(c echo.Context) error {
	request, err := decode[CancelRequest](c)
	if err != nil {
		return err
	}
	ctx, op := context.WithoutCancel(c.Request().Context()), h.recorder.operation(c, "cancel", c.Param("id"), request.Reason)
	d, err := h.findDelivery(ctx, c.Param("id"))
	if err != nil {
		return op.refuse(ctx, err)
	}
	op.subject = d.ID
	d, err = h.deliveries.Cancel(ctx, d.ID, op.operator, op.reason)
	for until := time.Now().Add(sendingWait); errors.Is(err, delivery.ErrSending) && time.Now().Before(until); {
		time.Sleep(sendingWait / 100)
		d, err = h.deliveries.Cancel(ctx, d.ID, op.operator, op.reason)
	}
	if err := cancelRefusal(d, err); err != nil {
		return op.refuse(ctx, err)
	}
	return reply(c, http.StatusOK, h.queue.show(d))
}

// cancelRefusal explains what Deliveries.Cancel has returned. It is nil if the delivery is cancelled.
func cancelRefusal(d *delivery.Delivery, err error) error {
	switch {
	case errors.Is(err, delivery.ErrSending):
		return refusef(http.StatusConflict, "%s cannot be cancelled, because it is being sent just now; if it does not run, it is queued again", d.ID)
	case !errors.Is(err, delivery.ErrEnded):
		return err
	case d.State == delivery.Cancelled:
		return nil
	case d.Outcome == call.Unknown:
		return refusef(http.StatusConflict, "%s cannot be cancelled, because it was sent already, as %s, and may have run; look at the tool, and resolve that call", d.ID, d.SentBy)
	case d.State == delivery.Done, d.State == delivery.Failed:
		return refusef(http.StatusConflict, "%s cannot be cancelled, because it was sent already, as %s, with the outcome %s", d.ID, d.SentBy, d.Outcome)
	case d.State == delivery.Dropped:
		return refusef(http.StatusConflict, "%s cannot be cancelled, because it is no longer queued: %s", d.ID, d.Detail)
	default:
		return refusef(http.StatusConflict, "%s has ended already: it was %s, and did not run", d.ID, d.State)
	}
}

// findDelivery returns the delivery that an id leads to: its own, that of a call which belongs to it, or that of its approval.
func (h callsHandler) findDelivery(ctx context.Context, id string) (*delivery.Delivery, error) {
	switch d, err := h.deliveries.Get(ctx, id); {
	case err != nil, d != nil && d.Approval == "":
		return d, err
	case d != nil: // only the delivery that its request names counts
		return h.deliveryOfApproval(ctx, d.Approval)
	case strings.HasPrefix(id, "apr_"):
		return h.deliveryOfApproval(ctx, id)
	}
	record, err := h.findCall(ctx, id)
	if err != nil {
		return nil, err
	}
	switch {
	case record.Delivery != "" && record.Delivery != id:
		return h.findDelivery(ctx, record.Delivery)
	case record.Decision == string(call.ApprovalPending) && record.Approval != "":
		return h.deliveryOfApproval(ctx, record.Approval)
	case record.Decision == string(call.Queued):
		return nil, refusef(http.StatusConflict, "%s is no longer queued, and its delivery is no longer on record", id)
	case record.Outcome == call.NotRun:
		return nil, refusef(http.StatusConflict, "%s is not queued: it did not run, and the gateway has not kept it", id)
	default:
		return nil, refusef(http.StatusConflict, "%s cannot be cancelled, because it is not queued: it was sent already, and its outcome was %s", id, record.Outcome)
	}
}

func (h callsHandler) deliveryOfApproval(ctx context.Context, id string) (*delivery.Delivery, error) {
	request, _, err := h.approvals.Find(ctx, id)
	if errors.Is(err, approval.ErrNotFound) {
		return nil, refusef(http.StatusNotFound, "there is no request for approval %q", id)
	} else if err != nil {
		return nil, err
	}
	if request.Delivery != "" {
		if d, err := h.deliveries.Get(ctx, request.Delivery); d != nil || err != nil {
			return d, err
		}
	}
	if request.State == approval.Pending || request.State == approval.Approved {
		return nil, refusef(http.StatusConflict, "it is not queued, and its request for approval is %s; to stop it, use `toolgw approvals deny %s`", request.State, id)
	}
	return nil, refusef(http.StatusConflict, "it is not queued, and its request for approval %s is %s", id, request.State)
}
