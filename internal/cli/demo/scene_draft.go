package demo

import (
	"context"
	"net/http"

	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
)

var changedDraft = scene{
	title:       "A draft changes after it is approved",
	description: "An operator approves a draft refund of $50. Before the agent sends it, someone makes it $5000.",
	play:        playChangedDraft,
	conclusion:  "The approval was for the draft that the operator saw. toolgw read it again just before sending, and asked anew.",
}

func playChangedDraft(ctx context.Context, s *side) ([]figure, error) {
	bot, err := s.newAgent(ctx, "support-bot")
	if err != nil {
		return nil, err
	}
	const order = "ord_370"
	send := func() answer { return bot.call(ctx, http.MethodPost, "/draft/send", nil) }

	s.api.setDraft(refund{Order: order, Amount: 50})
	if s.operator != nil { // without toolgw the operator says yes in a chat, of which the API knows nothing
		path := "/v1/approvals/" + send().approvalID() + "/approve"
		if _, err := admin.Post[approval.Request](ctx, s.operator, path, admin.DecideRequest{}); err != nil {
			return nil, err
		}
	}
	s.api.setDraft(refund{Order: order, Amount: 5000})
	changed := send()

	return []figure{
		{"sending the changed draft got", changed.String(), "428 approval_pending"},
		{"refunds paid", s.api.paid(order), refunds(0, 0)},
	}, nil
}
