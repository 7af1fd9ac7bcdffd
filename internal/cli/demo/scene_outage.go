package demo

import (
	"context"
	"fmt"
	"net/http"
)

const polls = 20

var outage = scene{
	title: "The tool goes down",
	description: fmt.Sprintf("The API pays a $60 refund and crashes before it answers. The agent reads "+
		"the balance %d times during the outage, then retries the refund.", polls),
	play: playOutage,
	conclusion: "A breaker spared the API, and reads got the last good answer, marked as stale. " +
		"toolgw cannot know if the refund was paid, so it says so and blocks retries until an operator resolves it.",
}

func playOutage(ctx context.Context, s *side) ([]figure, error) {
	bot, err := s.newAgent(ctx, "billing-bot")
	if err != nil {
		return nil, err
	}
	request := refund{Order: "ord_400", Amount: 60}
	lastGood := bot.balance(ctx)

	s.api.afterNextPayment(func() {
		s.api.down.Store(true)
		panic(http.ErrAbortHandler) // drops the connection
	})
	bot.refund(ctx, request)
	stale := 0
	for range polls {
		if a := bot.balance(ctx); a.status == http.StatusOK && a.fallback == "stale" && a.body == lastGood.body {
			stale++
		}
	}
	s.api.down.Store(false)
	retry := bot.refund(ctx, request)

	return []figure{
		{"reads that hit the failing API", fmt.Sprint(s.api.turnedAway.Load()), "3"}, // breaker.failures
		{"reads that got the last balance", outOf(stale, polls), outOf(polls, polls)},
		{"the retry got", retry.String(), "409 outcome_unknown"},
		{"refunds paid", s.api.paid(request.Order), refunds(1, request.Amount)},
	}, nil
}
