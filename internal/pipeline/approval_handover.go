package pipeline

import (
	"context"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/recovery/delivery"
)

// handover gives an agent's action to the delivery that its approval has made. An agent can use the approval before
// that delivery does, and find its tool away. The delivery is still going to send the call, so the agent must not be
// told that nothing will happen, and no second delivery may be made.
type handover struct {
	pipeline *Pipeline
	// id is that of the delivery. It is empty if the call has no approval, or one that the gateway does not send.
	id string
}

func newHandover(p *Pipeline, approved *approved) handover {
	if approved == nil || !approved.ticket.Send {
		return handover{}
	}
	return handover{p, approved.ticket.Delivery}
}

// find returns the delivery if it waits and has no action yet, or else nil.
func (h handover) find(ctx context.Context) (*delivery.Delivery, error) {
	if h.id == "" {
		return nil, nil
	}
	d, err := h.pipeline.Deliveries.Get(ctx, h.id)
	if d == nil || d.State != delivery.Queued || d.Action != "" {
		return nil, err
	}
	return d, nil
}

// note tells the delivery of the action that is now queued for it, so that its end frees that action. If it has ended
// already, the action is freed here. After an error the delivery finds its action at its next try.
func (h handover) note(ctx context.Context, held *holds) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storingTime)
	defer cancel()
	if noted, err := h.pipeline.Deliveries.NoteAction(ctx, h.id, held.action, held.actionKey); err == nil && !noted {
		_ = withdraw(ctx, h.pipeline, &delivery.Delivery{ID: h.id, Outcome: call.NotRun, Action: held.action, ActionKey: held.actionKey})
	}
}
