package idempotency

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// records reads and writes the records of actions. They are sealed in the store.
type records struct {
	store store.Store
	keys  *keyring.Keyring
}

func (rs *records) now() time.Time { return rs.store.Now() }

// shared reports whether other gateways may be using the same records.
func (rs *records) shared() bool { return rs.store.Shared() }

// load returns nil if there is no record under key.
func (rs *records) load(ctx context.Context, key string) (*record, error) {
	stored, err := store.GetOne(ctx, rs.store, key)
	if err != nil {
		return nil, err
	}
	return rs.decode(key, stored)
}

// newestFirst lists the members of pendingIndex or unknownIndex.
func (rs *records) newestFirst(ctx context.Context, index string, after store.Cursor) iter.Seq2[store.Member, error] {
	return store.Members(ctx, rs.store, index, store.Page{After: after, Limit: 256, Reverse: true})
}

// swap commits the writes of one record and its aliases, and returns the record's result.
func (rs *records) swap(ctx context.Context, writes []store.Write) (store.Result, error) {
	results, err := rs.commit(ctx, writes)
	if err != nil {
		return store.Result{}, err
	}
	return results[0], nil
}

func (rs *records) commit(ctx context.Context, writes []store.Write) ([]store.Result, error) {
	return rs.store.Commit(ctx, store.Batch{Writes: writes})
}

// put returns the writes that store r under key, provided that the key still holds old, or nothing if
// old is nil. The first is the record's own. The others renew the aliases that it still has: one that
// another action has taken has another token, so its write conflicts.
func (rs *records) put(key string, old *record, r record) []store.Write {
	writes := []store.Write{rs.putAlone(key, old, r)}
	renew := func(keys []string, likely bool) {
		for _, alias := range keys {
			w := store.Write{Key: alias, If: writes[0].If}
			writes = append(writes, rs.putAlias(w, writes[0], &r, likely))
		}
	}
	renew(r.Aliases, false)
	renew(r.LikelyAliases, true)
	return writes
}

// putSeen returns the writes that clear r's Unseen, without extending its window.
func (rs *records) putSeen(r *record) []store.Write {
	if r.ShownOnce {
		return remove(r.key, r)
	}
	next := *r
	next.Unseen = false
	if r.Delivery != "" {
		next.Ended = 0
	}
	writes := rs.put(r.key, r, next)
	if r.Accepted || r.Delivery != "" { // its window has not begun, or begins now
		return writes
	}
	expires := time.UnixMicro(max(r.written.UnixMicro(), r.KeptUntil)).Add(r.window())
	for i := range writes {
		writes[i].TTL = max(expires.Sub(rs.now()), time.Millisecond)
	}
	return writes
}

// putAlias completes w so that it makes its key an alias of r, which target writes.
func (rs *records) putAlias(w, target store.Write, r *record, likely bool) store.Write {
	w.Token, w.TTL = target.Token, target.TTL
	if r.State == call.Pending { // so that it goes away even if the record itself is never written
		w.TTL = r.aliasTTL(rs.now()) + store.StepMargin
	}
	alias := record{ID: r.ID, Target: target.Key, Likely: likely}
	w.Value = rs.keys.Seal(w.Key, alias.encode())
	return w
}

// putAlone is put without the aliases. r's state decides which index lists the record, and when it expires.
func (rs *records) putAlone(key string, old *record, r record) store.Write {
	w := removeAlone(key, old)
	w.Token = store.NewToken()
	switch r.State {
	case call.Pending:
		w.Join = []store.Place{{Index: pendingIndex, Score: r.Began}}
	case call.Unknown:
		if r.Harmless { // it is not listed, and is kept only so that a resend knows that it may have run
			w.TTL = r.window()
			break
		}
		w.Join = []store.Place{{Index: unknownIndex, Score: r.Began}}
		if r.Basis == byCall || r.Basis == byRetry || r.Observed {
			w.TTL = longWindow // it does not block retries for long, so nobody has to resolve it
		}
	default:
		w.TTL = r.lifetime(rs.now())
		// Drop the fields that only a pending or unknown action needs.
		r.Sender, r.Call, r.SendBy, r.Doubt, r.Intent, r.Sets, r.MarkTTL = "", "", 0, false, nil, "", 0
		if r.SentBy == "" || !r.lacksResult() { // a resolved action may yet be given the result that its undo needs
			r.Attached = nil
		}
	}
	if old != nil && old.State == r.State {
		w.Leave = nil
	}
	w.Value = rs.keys.Seal(key, r.encode())
	return w
}

// remove returns the writes that delete the record under key and its aliases, provided that it is still old.
func remove(key string, old *record) []store.Write {
	writes := []store.Write{removeAlone(key, old)}
	if old == nil {
		return writes
	}
	for _, alias := range slices.Concat(old.Aliases, old.LikelyAliases) {
		writes = append(writes, store.Write{Key: alias, If: old.token})
	}
	return writes
}

func removeAlone(key string, old *record) store.Write {
	w := store.Write{Key: key}
	if old == nil {
		return w
	}
	w.If = old.token
	switch old.State {
	case call.Pending:
		w.Leave = []string{pendingIndex}
	case call.Unknown:
		w.Leave = []string{unknownIndex}
	}
	return w
}
