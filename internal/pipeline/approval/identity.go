package approval

import (
	"context"
	"errors"
	"time"

	"github.com/toolgw/toolgw/internal/store"
)

// Calls with one dedupe.identity are one action, however they are worded, so only one of them may have
// a request at a time. Each identity has a record with the id of its latest request. A call swaps that
// record just before it stores its request, so of two wordings that ask at once only one succeeds.
//
// The record only keeps requests from being made. An approval is found by its content alone.

const (
	// makeTime is how long a call has to store its request once it has swapped the record.
	makeTime = 3 * time.Second
	// abandonTime is when a request that was never stored is given up, because its gateway may have died.
	abandonTime = 2 * makeTime
)

// ErrOvertaken means that another wording has made a request since Asking.Standing was read.
var ErrOvertaken = errors.New("another request with the same identity has just been made")

// Identities knows the latest request of each identity.
type Identities struct{ approvals *Approvals }

// Standing is what the record of an identity held when it was read.
type Standing struct {
	// Ticket is the identity's latest request, or nil.
	Ticket *Ticket
	token  store.Token
}

func identityKey(identity string) string { return "approval/identity/" + identity }

// Find returns the latest request of an identity, which may be empty. If another call is just storing
// that request, Find waits for it.
func (i Identities) Find(ctx context.Context, identity string) (Standing, error) {
	a := i.approvals
	for pause := 2 * time.Millisecond; identity != ""; pause = min(2*pause, 100*time.Millisecond) {
		stored, err := store.GetOne(ctx, a.store, identityKey(identity))
		if err != nil || !stored.Exists() {
			return Standing{}, err
		}
		t, err := a.load(ctx, string(stored.Value))
		if err != nil || t != nil || a.store.Now().Sub(stored.Time) > abandonTime {
			return Standing{t, stored.Token}, err
		}
		time.Sleep(pause)
	}
	return Standing{}, nil
}

// Stands reports whether a request, which may be nil, keeps other wordings from asking. An approved call
// that its tool has refused does not, because it has to be corrected before it can succeed.
func (i Identities) Stands(t *Ticket) bool {
	return t != nil && (t.Open() && !t.ToolRefused || i.approvals.Refuses(t))
}

// take makes t the latest request of its identity, in place of old.
func (i Identities) take(ctx context.Context, t *Ticket, old Standing) error {
	a := i.approvals
	result, err := store.Swap(ctx, a.store, store.Write{
		Key: identityKey(t.Identity), If: old.token, Token: store.NewToken(), Value: []byte(t.ID), TTL: a.lifetime(t),
	})
	if err == nil && !result.Applied && string(result.Current.Value) != t.ID {
		return ErrOvertaken
	}
	return err
}

// Adopt gives an identity to a request that was made without it, as before a reload, unless another
// request stands for it. It returns the request as it then stands.
func (i Identities) Adopt(ctx context.Context, t *Ticket, identity, viewer string) (*Ticket, error) {
	if identity == "" || !i.Stands(t) || t.Identity == identity {
		return t, nil
	}
	old, err := i.Find(ctx, identity)
	if err != nil || i.Stands(old.Ticket) && old.Ticket.ID != t.ID {
		return t, err
	}
	adopted := *t
	adopted.Identity, adopted.Viewer = identity, viewer
	if err := i.take(ctx, &adopted, old); errors.Is(err, ErrOvertaken) {
		return t, nil
	} else if err != nil {
		return nil, err
	}
	t, _, err = i.approvals.swap(ctx, t, adopted)
	return t, err
}
