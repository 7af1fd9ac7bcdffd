package demo

import "context"

var lostResponse = scene{
	title:       "A response is lost",
	description: "An agent refunds $40. The API pays, but the agent's connection drops before the answer comes, so it tries again.",
	play:        playLostResponse,
	conclusion:  "The retry got the first call's answer. The agent needed no idempotency key.",
}

func playLostResponse(ctx context.Context, s *side) ([]figure, error) {
	bot, err := s.newAgent(ctx, "support-bot")
	if err != nil {
		return nil, err
	}
	request := refund{Order: "ord_100", Amount: 40}

	first := bot.refundAndHangUp(ctx, request)
	retry := bot.refund(ctx, request)

	return []figure{
		{"the first call got", first.String(), "no answer"},
		{"the retry got", retry.String(), "201 replayed"},
		{"refunds paid", s.api.paid(request.Order), refunds(1, request.Amount)},
	}, nil
}
