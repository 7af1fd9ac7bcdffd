package demo

import (
	"context"

	"github.com/toolgw/toolgw/internal/ops/admin"
)

var revocation = scene{
	title: "Access is revoked in mid-task",
	description: "An agent starts on five $90 refunds, and after two an operator wants it stopped. " +
		"The API has one key, which the other agents need too.",
	play:       playRevocation,
	conclusion: "`toolgw revoke agent batch-bot` stopped that agent at its very next call.",
}

func playRevocation(ctx context.Context, s *side) ([]figure, error) {
	const name, amount = "batch-bot", 90
	bot, err := s.newAgent(ctx, name)
	if err != nil {
		return nil, err
	}
	colleague, err := s.newAgent(ctx, "support-bot")
	if err != nil {
		return nil, err
	}
	before, after := []string{"ord_301", "ord_302"}, []string{"ord_303", "ord_304", "ord_305"}

	for _, order := range before {
		bot.refund(ctx, refund{Order: order, Amount: amount})
	}
	if s.operator != nil {
		request := admin.RevokeRequest{Kind: "agent", Name: name, Reason: "refunding the wrong orders"}
		if _, err := admin.Post[admin.Revocation](ctx, s.operator, "/v1/revoke", request); err != nil {
			return nil, err
		}
	}
	var last answer
	for _, order := range after {
		last = bot.refund(ctx, refund{Order: order, Amount: amount})
	}
	other := colleague.refund(ctx, refund{Order: "ord_310", Amount: 15})

	return []figure{
		{"refunds paid before", s.api.paid(before...), refunds(len(before), len(before)*amount)},
		{"refunds paid after", s.api.paid(after...), refunds(0, 0)},
		{"the agent's last call got", last.String(), "403 revoked"},
		{"another agent's call got", other.String(), "201 created"},
	}, nil
}
