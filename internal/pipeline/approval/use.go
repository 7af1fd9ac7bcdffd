package approval

import (
	"context"
	"slices"
	"strings"
)

// Spending names one call's use of an approval, for Use and GiveBack.
func Spending(id, callID string) string { return id + "/" + callID }

// Use spends an approval on an action, and reports whether the action may be sent.
// A call that sends the same action again takes the spending over, so that the
// earlier call's can no longer be given back.
func (a *Approvals) Use(ctx context.Context, spending, actionKey, action string) (bool, error) {
	id, _, _ := strings.Cut(spending, "/")
	t, err := a.load(ctx, id)
	for err == nil && t != nil && (t.State == Approved || a.Covers(t, action)) {
		if t.Spending == spending {
			return true, nil
		}
		used := *t
		used.State, used.Action, used.ActionKey, used.Spending = Used, action, actionKey, spending
		if !slices.Contains(t.Joined, actionKey) {
			used.Joined = append(slices.Clip(t.Joined), actionKey)
		}
		t, _, err = a.swap(ctx, used)
	}
	return false, err
}

// Covers reports whether an approval was spent on an action and has not expired.
func (a *Approvals) Covers(t *Ticket, action string) bool {
	return t.State == Used && t.Action == action && a.store.Now().Before(t.Expires)
}

// GiveBack makes an approval usable again, since the call that spent it on an
// action had no effect.
func (a *Approvals) GiveBack(ctx context.Context, spending, action string) error {
	id, _, _ := strings.Cut(spending, "/")
	t, err := a.load(ctx, id)
	for err == nil && t != nil && t.State == Used && t.Action == action && t.Spending == spending {
		unused := *t
		unused.State, unused.Action, unused.ActionKey, unused.Spending = Approved, "", "", ""
		t, _, err = a.swap(ctx, unused)
	}
	return err
}

// Outdate ends an approval whose watched object has changed.
func (a *Approvals) Outdate(ctx context.Context, t *Ticket, action string) (_ *Ticket, err error) {
	for err == nil && t != nil && (t.State == Approved || a.Covers(t, action)) {
		outdated := *t
		outdated.State, outdated.Action = Outdated, ""
		t, _, err = a.swap(ctx, outdated)
	}
	return t, err
}
