package demo

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"
)

const (
	workers = 8
	// slowPayment keeps the first call running while the equal calls arrive.
	slowPayment = 200 * time.Millisecond
)

var twins = scene{
	title:       "Twins race",
	description: fmt.Sprintf("%d workers pick up the same ticket, and all send its $25 refund at once.", workers),
	play:        playTwins,
	conclusion:  "One call reached the API. Its twins waited for it and shared its answer.",
}

func playTwins(ctx context.Context, s *side) ([]figure, error) {
	bot, err := s.newAgent(ctx, "ticket-bot")
	if err != nil {
		return nil, err
	}
	request := refund{Order: "ord_200", Amount: 25}

	s.api.afterNextPayment(func() { time.Sleep(slowPayment) })
	answers := make([]answer, workers)
	var running sync.WaitGroup
	for i := range answers {
		running.Go(func() { answers[i] = bot.refund(ctx, request) })
	}
	running.Wait()

	succeeded, receipts := 0, map[string]bool{}
	for _, a := range answers {
		if a.status == http.StatusCreated {
			succeeded++
			receipts[a.body] = true
		}
	}
	return []figure{
		{"workers that got a receipt", outOf(succeeded, workers), outOf(workers, workers)},
		{"different receipts", fmt.Sprint(len(receipts)), "1"},
		{"refunds paid", s.api.paid(request.Order), refunds(1, request.Amount)},
	}, nil
}
