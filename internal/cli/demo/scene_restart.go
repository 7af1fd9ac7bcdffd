package demo

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
)

var restart = scene{
	title: "An agent is killed and started again",
	description: "An agent has its model word a $400 refund, and is killed just after the API has paid. " +
		"It is started again with no memory, and asks the model again.",
	play: playRestart,
	conclusion: "The second launch got the first one's answers, from the model and from the API. " +
		"`toolgw run` does this for an agent that nobody has changed.",
}

func playRestart(ctx context.Context, s *side) ([]figure, error) {
	const name, run = "claims-bot", "claim-17"
	request := refund{Order: "ord_017", Amount: 400}

	first, err := s.launchAgent(ctx, name, run)
	if err != nil {
		return nil, err
	}
	killed, err := first.word(ctx, request)
	if err != nil {
		return nil, err
	}
	first.refundAndHangUp(ctx, killed)

	second, err := s.launchAgent(ctx, name, run)
	if err != nil {
		return nil, err
	}
	again, err := second.word(ctx, request)
	if err != nil {
		return nil, err
	}
	got := second.refund(ctx, again)

	return []figure{
		{"the model's note at first", killed.Note, notes[0]},
		{"its note after the restart", again.Note, notes[0]},
		{"calls that reached the model", s.model.calls(), "1"},
		{"the second refund got", got.String(), "201 replayed"},
		{"refunds paid", s.api.paid(request.Order), refunds(1, request.Amount)},
	}, nil
}

// word returns a refund with a note from the model. The prompt holds the time, so no two are equal.
func (a *agent) word(ctx context.Context, r refund) (refund, error) {
	body, err := json.Marshal(prompt{Model: "scripted", Messages: []message{
		{Role: "system", Content: "It is " + time.Now().Format(time.RFC3339Nano) + "."},
		{Role: "user", Content: "Write a note for the refund of " + r.Order + "."},
	}})
	if err != nil {
		return r, err
	}
	got := a.send(ctx, http.MethodPost, a.side.modelURL+completionsPath, body)
	var said completion
	if json.Unmarshal([]byte(got.body), &said) != nil || len(said.Choices) == 0 {
		return r, fmt.Errorf("asking the model: %s", got)
	}
	r.Note = said.Choices[0].Message.Content
	return r, nil
}
