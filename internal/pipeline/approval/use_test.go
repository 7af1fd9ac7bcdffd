package approval

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/embedded"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newApprovals(t *testing.T) *Approvals {
	s, err := embedded.Open(t.TempDir(), slog.New(slog.DiscardHandler))
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	keys, err := keyring.Open(t.Context(), s, []secret.Text{secret.New("a secret of more than thirty-two bytes")})
	check(t, err)
	return New(s, keys, time.Hour, nil, func(*Ticket) []store.Write { return nil }, nil)
}

// An action that is resolved as not run is freed before its approval is given back,
// so a retry can be sent in between.
func TestLateGiveBackDoesNotFreeAnApprovalUsedSince(t *testing.T) {
	ctx := t.Context()
	a := newApprovals(t)
	ticket, err := a.Ask(ctx, Asking{Ticket: Ticket{Name: "content"}, Expires: time.Hour, MaxPending: 1, With: func(*Ticket, Content) []store.Write { return nil }})
	check(t, err)
	_, err = a.Decide(ctx, ticket.ID, Decision{Kind: Approval, Operator: "oncall"}, a.commit)
	check(t, err)
	use := func(callID, action string, want bool) {
		t.Helper()
		hasClaim := func(context.Context) (bool, error) { return callID != "replaced", nil }
		if used, err := a.Use(ctx, Spending(ticket.ID, callID), action, action, hasClaim); err != nil || used != want {
			t.Fatalf("Use by %s: got %v, %v; want %v", callID, used, err, want)
		}
	}

	use("first", "action", true)
	use("retry", "action", true)
	check(t, a.GiveBack(ctx, "action", false, Spending(ticket.ID, "first")))
	use("replaced", "action", false)
	check(t, a.GiveBack(ctx, "action", false, Spending(ticket.ID, "replaced")))
	use("rival", "other action", false)
	check(t, a.GiveBack(ctx, "action", false, Spending(ticket.ID, "retry")))
	use("rival", "other action", true)
}
