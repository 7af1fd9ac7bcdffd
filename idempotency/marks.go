package idempotency

import (
	"context"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
)

// A mark is a record that names the last action to overwrite or to delete
// something. It ends the keyless window of an older action that set or made that
// thing, so that "set A, set B, set A" and "create, delete, create" both work.

func (a *Actions) setMark(upstream, thing string) string {
	return "mark/" + a.keys.Name("set", upstream, thing)
}

func (a *Actions) deleteMark(upstream, thing string) string {
	return "mark/" + a.keys.Name("deleted", upstream, thing)
}

func (r *record) leave(mark string) store.Write {
	return store.Write{
		Key: mark, Blind: true, Token: store.NewToken(), Value: []byte(r.ID),
		TTL: time.Duration(r.MarkTTL) * time.Microsecond,
	}
}

// ended reports whether a newer write has ended the window of a done action.
func (a *Actions) ended(ctx context.Context, r *record) (bool, error) {
	if r.State != call.Done || len(r.EndedBy) == 0 {
		return false, nil
	}
	marks, err := a.store.Get(ctx, r.EndedBy...)
	for _, mark := range marks {
		if mark.Exists() && string(mark.Value) != r.ID && !mark.Time.Before(r.written) {
			return true, nil
		}
	}
	return false, err
}
