package approval

import (
	"context"
	"slices"
	"strings"
)

// Spending names one call's use of an approval, for Use and GiveBack.
func Spending(id, callID string) string { return id + "/" + callID }

// Use spends an approval on an action, and reports whether the action may be sent.
//
// If another call of the same action has used it, this one takes it over, so that the other can no
// longer give it back. It does so only if hasClaim says that the action is still its own to send. A
// call that was delayed and has been replaced would otherwise take the approval from the retry that
// was sent, and then give it back.
func (a *Approvals) Use(ctx context.Context, spending, actionKey, action string, hasClaim func(context.Context) (bool, error)) (bool, error) {
	id, _, _ := strings.Cut(spending, "/")
	t, err := a.load(ctx, id)
	for err == nil {
		used, possible := t.after(use)
		if !possible || !a.isFor(t, action) {
			return false, nil
		}
		if t.Spending == spending {
			return true, nil
		}
		if t.State == Used {
			if has, err := hasClaim(ctx); err != nil || !has {
				return false, err
			}
		}
		used.Action, used.ActionKey, used.Spending = action, actionKey, spending
		if !slices.Contains(t.Joined, actionKey) {
			used.Joined = append(slices.Clip(t.Joined), actionKey)
		}
		t, _, err = a.swap(ctx, t, used)
	}
	return false, err
}

// Covers reports whether an approval was spent on an action, and has neither expired nor been rolled back.
func (a *Approvals) Covers(t *Ticket, action string) bool {
	return t.State == Used && t.Action == action && t.Overtaken == nil && a.store.Now().Before(t.Expires)
}

// isFor reports whether an action may use an approval: no action has yet, or this very one has.
func (a *Approvals) isFor(t *Ticket, action string) bool {
	return t.State != Used || a.Covers(t, action)
}

// GiveBack makes an approval usable again if it was spent on an action by one of spendings, which
// all name the same approval. Any gateway may call it, any number of times. Once it has succeeded,
// a Use that timed out and is still on its way to the store cannot be applied.
//
// If a rollback has overtaken the use, the approval is withdrawn instead.
func (a *Approvals) GiveBack(ctx context.Context, action string, toolRefused bool, spendings ...string) error {
	id, _, _ := strings.Cut(spendings[0], "/")
	t, err := a.load(ctx, id)
	for applied := false; err == nil && !applied; {
		next, possible := t.after(giveBack)
		switch {
		case possible && t.Action == action && slices.Contains(spendings, t.Spending):
			next.Action, next.ActionKey, next.Spending, next.ToolRefused = "", "", "", toolRefused
		case t != nil && (t.State == Approved || t.Action == action):
			next = *t // writing it unchanged gives it a new token, which a late Use does not expect
		default:
			return nil
		}
		if next.State == Approved && next.Overtaken != nil {
			t, applied, err = a.decide(ctx, &next, *next.Overtaken, a.commit)
		} else {
			t, applied, err = a.swap(ctx, t, next)
		}
	}
	return err
}

// Outdate ends a request whose watched object has changed, and returns the request as it then stands.
func (a *Approvals) Outdate(ctx context.Context, t *Ticket, action string) (_ *Ticket, err error) {
	for err == nil {
		outdated, possible := t.after(outdate)
		if !possible || !a.isFor(t, action) {
			return t, nil
		}
		outdated.Action = ""
		t, _, err = a.swap(ctx, t, outdated)
	}
	return t, err
}
