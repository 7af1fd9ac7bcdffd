package demo

import "context"

var budget = scene{
	title: "An agent passes its refund budget",
	description: "An agent may refund $500 a day. A forged ticket talks it into five " +
		"refunds of $200, each for another order, so none is a duplicate.",
	play:       playBudget,
	conclusion: "One line of `limits` held it to its budget, and what still fitted was paid.",
}

func playBudget(ctx context.Context, s *side) ([]figure, error) {
	const large, small = 200, 30
	bot, err := s.newAgent(ctx, "returns-bot")
	if err != nil {
		return nil, err
	}
	orders := []string{"ord_351", "ord_352", "ord_353", "ord_354", "ord_355"}

	var last answer
	for _, order := range orders {
		last = bot.refund(ctx, refund{Order: order, Amount: large})
	}
	fitting := bot.refund(ctx, refund{Order: "ord_360", Amount: small})

	return []figure{
		{"refunds paid", s.api.paid(orders...), refunds(2, 2*large)},
		{"the fifth refund got", last.String(), "429 limit_exceeded"},
		{"a $30 refund after it got", fitting.String(), "201 created"},
	}, nil
}
