// Package lock makes writes to one object run one at a time, across all gateways that share a
// store. A tool's lock setting names the object, as in "order-{{ params.id }}".
package lock

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// A lock's record is this format byte, the id of the action that has the lock, a space, and the id
// of the call that holds it, since several calls of one action may hold the lock in turn. The mark
// follows if that call took it over from another. A lock that is free has only the format byte.
const (
	format        = "\x01"
	inheritedMark = " inherited"
)

// freeTime is how long the record of a free lock is kept. A write that would take the lock may
// still be on its way after it has timed out. If the record were deleted, that write could succeed.
const freeTime = 2 * time.Minute

var errLost = errors.New("the gateway's lease on the lock ended before the call could be sent")

// Locks are those of one store.
type Locks struct {
	store store.Store
	keys  *keyring.Keyring
	lease time.Duration
}

// New returns the locks in a store. A holder that is silent for lease is taken for dead.
func New(s store.Store, k *keyring.Keyring, lease time.Duration) *Locks { return &Locks{s, k, lease} }

// Key returns the key of the lock with a name. Case is ignored: locking too much is safe, and too
// little is not.
func (l *Locks) Key(name string) string { return "lock/" + l.keys.Name("lock", strings.ToLower(name)) }

// Holder is the call that takes a lock, and its action.
type Holder struct {
	Action, Call string
	// Inherits is set if the action was unknown before, so that an earlier call may have left it the
	// lock. Otherwise a call of the same action that has the lock is only late, and will give it back.
	Inherits bool
}

func (h Holder) prefix() []byte { return []byte(format + h.Action + " ") }
func (h Holder) value() []byte  { return append(h.prefix(), h.Call...) }

func isFree(r store.Record) bool { return !r.Exists() || string(r.Value) == format }

func free(key string, old store.Token) store.Write {
	return store.Write{Key: key, If: old, Token: store.NewToken(), Value: []byte(format), TTL: freeTime}
}

// GiveBack frees a lock if holder has it. Any gateway may call it, any number of times. Once it has
// succeeded, a write of holder's that is still on its way cannot take the lock. A lock that was
// taken over is left to expire, because the tool may still be working for the earlier holder.
func (l *Locks) GiveBack(ctx context.Context, key string, holder Holder) error {
	current, err := store.GetOne(ctx, l.store, key)
	for err == nil {
		if held := store.Held(l.store, current); !isFree(held) && !bytes.Equal(held.Value, holder.value()) {
			break
		}
		var result store.Result
		if result, err = store.Swap(ctx, l.store, free(key, current.Token)); result.Applied {
			break
		}
		current = result.Current
	}
	return err
}

// Shorten makes a lock that holder has expire after d. It is for accepted work whose outcome turns
// unknown. If the swap conflicts, the lock has just been given back or shortened by another gateway.
func (l *Locks) Shorten(ctx context.Context, key string, holder Holder, d time.Duration) error {
	current, err := store.GetOne(ctx, l.store, key)
	if err != nil || !bytes.Equal(store.Held(l.store, current).Value, holder.value()) {
		return err
	}
	held := Lock{Locks: l, key: key, value: holder.value(), token: current.Token}
	_, err = store.Swap(ctx, l.store, held.holdFor(d))
	return err
}

// Lock is held by one action. If its gateway dies, it stays locked for one more of the tool's
// time-outs, because the tool may still be working on what that gateway sent.
type Lock struct {
	*Locks
	key     string
	value   []byte
	timeout time.Duration

	mu      sync.Mutex
	token   store.Token
	renewed time.Time
	// unsure is set while the last write has failed, so that token may be out of date.
	unsure bool
	timer  *time.Timer // nil once it has ended
}

// Take waits up to hold for a lock, and reports whether it had to. A holder that inherits takes it
// over from its own action. The holder must end it with End, or with Stop and GiveBack. If the store
// fails, the lock may have been taken all the same, and has to be given back too.
func (l *Locks) Take(ctx context.Context, key string, holder Holder, hold, timeout time.Duration) (_ *Lock, waited bool, _ *call.Problem) {
	k := &Lock{Locks: l, key: key, value: holder.value(), timeout: timeout}
	until, own := time.Now().Add(hold), k.value
	if holder.Inherits {
		own = holder.prefix()
	}
	for pause := 4 * time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		taken, err := k.write(context.WithoutCancel(ctx), own)
		if err != nil {
			return nil, waited, call.CannotAsk("its store", err)
		}
		if taken {
			k.mu.Lock()
			defer k.mu.Unlock()
			k.timer = time.AfterFunc(l.lease/3, k.renew)
			return k, waited, nil
		}
		left := time.Until(until)
		if left <= 0 || ctx.Err() != nil {
			return nil, waited, call.Refuse(call.Locked, "This call was not sent, because another write to the same object is running, "+
				"or has an unknown outcome. Wait, look at the object again, and then send the call if it is still right.")
		}
		waited = true
		select {
		case <-time.After(min(left, pause/2+rand.N(pause))):
		case <-ctx.Done():
		}
	}
}

// write takes or renews the lock, if it is free or its record begins with own. A renewal passes
// its whole record as own, so a gateway that wakes from a pause cannot take the lock back from a
// later call of the same action, and then free it under that call.
func (k *Lock) write(ctx context.Context, own []byte) (bool, error) {
	for {
		began := time.Now()
		w := k.holdFor(k.lease + k.timeout)
		result, err := store.Swap(ctx, k.store, w)
		k.unsure = err != nil
		if result.Applied {
			k.token, k.renewed = w.Token, began
		}
		held := store.Held(k.store, result.Current)
		if err != nil || result.Applied || !isFree(held) && !bytes.HasPrefix(held.Value, own) {
			return result.Applied, err
		}
		if !isFree(held) && !bytes.Equal(held.Value, k.value) {
			k.value = append(bytes.TrimSuffix(k.value, []byte(inheritedMark)), inheritedMark...)
		}
		k.token = result.Current.Token
	}
}

// holdFor returns the write that keeps the lock for d from now.
func (k *Lock) holdFor(d time.Duration) store.Write {
	return store.Lease(k.store, store.Write{Key: k.key, If: k.token, Token: store.NewToken(), Value: k.value}, d)
}

func (k *Lock) renew() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.timer != nil {
		_, _ = k.write(context.Background(), k.value) // Confirm notices a lock that is lost
		k.timer.Reset(k.lease / 3)
	}
}

// Confirm checks that the lock will outlast an attempt that begins now.
func (k *Lock) Confirm(ctx context.Context) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if time.Since(k.renewed) < k.lease/2 {
		return nil
	}
	held, err := k.write(ctx, k.value)
	if err == nil && !held {
		return errLost
	}
	return err
}

// Stop stops renewing the lock, which then expires unless it is given back.
func (k *Lock) Stop() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.timer != nil {
		k.timer.Stop()
		k.timer = nil
	}
}

// acceptedTime is how long a lock is kept at most for work that its tool has accepted, such as an MCP task.
const acceptedTime = time.Hour

// End is Stop for a call that was or may have been carried out. It returns the write that frees the
// lock: at once, or after one more time-out if the outcome is unknown. sure is false if that write
// may conflict with a renewal that timed out.
func (k *Lock) End(outcome call.Outcome) (_ store.Write, sure bool) {
	k.Stop()
	w := free(k.key, k.token)
	switch outcome {
	case call.Unknown:
		w = k.holdFor(k.timeout)
	case call.Pending: // the tool goes on working, and GiveBack frees the lock when it has finished
		k.value = bytes.TrimSuffix(k.value, []byte(inheritedMark))
		w = k.holdFor(max(k.timeout, acceptedTime))
	}
	return w, !k.unsure
}
