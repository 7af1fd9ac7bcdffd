package demo

import (
	"context"
	"io"
	"net/http"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/internal/ops/admin"
)

var rollback = scene{
	title: "A half-finished task is taken back",
	description: "An agent pays three wrong refunds of $70, and dies before the third answer comes. " +
		"An operator cancels them: from the agent's receipts, or with one command.",
	play:       playRollback,
	conclusion: "`toolgw runs rollback` undid every write of that agent, even the one whose answer it never saw, and nobody else's.",
}

func playRollback(ctx context.Context, s *side) ([]figure, error) {
	const name, amount = "import-bot", 70
	bot, err := s.newAgent(ctx, name)
	if err != nil {
		return nil, err
	}
	colleague, err := s.newAgent(ctx, "support-bot")
	if err != nil {
		return nil, err
	}
	orders, other := []string{"ord_381", "ord_382", "ord_383"}, refund{Order: "ord_390", Amount: 20}

	receipts := []answer{bot.refund(ctx, refund{Order: orders[0], Amount: amount})}
	colleague.refund(ctx, other)
	receipts = append(receipts, bot.refund(ctx, refund{Order: orders[1], Amount: amount}))
	bot.refundAndHangUp(ctx, refund{Order: orders[2], Amount: amount})
	before := s.api.paid(orders...)

	if s.operator == nil {
		err = cancelByHand(ctx, colleague, receipts)
	} else {
		err = rollBack(ctx, s.operator, admin.RollbackRequest{Agent: name, Since: "1h", Reason: "refunded the wrong orders"})
	}
	return []figure{
		{"refunds paid", before, refunds(len(orders), len(orders)*amount)},
		{"still paid afterwards", s.api.paid(orders...), refunds(0, 0)},
		{"another agent's refunds", s.api.paid(other.Order), refunds(1, other.Amount)},
	}, err
}

func cancelByHand(ctx context.Context, caller *agent, receipts []answer) error {
	for _, receipt := range receipts {
		var paid refund
		if err := json.Unmarshal([]byte(receipt.body), &paid); err != nil {
			return err
		}
		caller.call(ctx, http.MethodDelete, "/refunds/"+paid.ID, nil)
	}
	return nil
}

// rollBack returns when the rollback has ended. The ledger says what it did.
func rollBack(ctx context.Context, operator *admin.Client, request admin.RollbackRequest) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	progress, err := operator.Stream(ctx, http.MethodPost, "/v1/rollback", body)
	if err != nil {
		return err
	}
	defer progress.Close()
	_, err = io.Copy(io.Discard, progress)
	return err
}
