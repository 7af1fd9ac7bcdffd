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

// A lock's record is this format byte, the id of the action that has the lock, a space, and an id
// of the holder. The holder is named because several calls of one action may hold the lock in turn.
const format = "\x01"

var errLost = errors.New("the gateway's lease on the lock ended before the call could be sent")

// Locks are those of one store.
type Locks struct {
	store store.Store
	keys  *keyring.Keyring
	lease time.Duration
}

// New returns the locks in a store. A holder that is silent for lease is taken for dead.
func New(s store.Store, k *keyring.Keyring, lease time.Duration) *Locks { return &Locks{s, k, lease} }

// Lock is held by one action. If its gateway dies, it stays locked for one more of the tool's
// time-outs, because the tool may still be working on what that gateway sent.
type Lock struct {
	*Locks
	key     string
	value   []byte
	timeout time.Duration
	// inherited is set if it was taken over from another call of the action.
	inherited bool

	mu      sync.Mutex
	token   store.Token
	renewed time.Time
	timer   *time.Timer // nil once it has ended
}

// Take waits up to hold for a lock, and reports whether it had to. An action may
// take over its own lock. The holder must call End.
func (l *Locks) Take(ctx context.Context, name, action string, hold, timeout time.Duration) (_ *Lock, waited bool, _ *call.Problem) {
	ofAction := format + action + " "
	// Case is ignored: locking too much is safe, and too little is not.
	k := &Lock{Locks: l, key: "lock/" + l.keys.Name("lock", strings.ToLower(name)), value: []byte(ofAction + call.NewID("hold")), timeout: timeout}
	until := time.Now().Add(hold)
	for pause := 4 * time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		taken, err := k.write(context.WithoutCancel(ctx), []byte(ofAction))
		if err != nil {
			// If it was taken all the same, it expires as a dead holder's would.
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
		w := store.Write{Key: k.key, If: k.token, Token: store.NewToken(), Value: k.value, TTL: k.lease + k.timeout}
		result, err := store.Swap(ctx, k.store, w)
		if result.Applied {
			k.token, k.renewed = w.Token, began
		}
		if err != nil || result.Applied || result.Current.Exists() && !bytes.HasPrefix(result.Current.Value, own) {
			return result.Applied, err
		}
		k.inherited = k.inherited || result.Current.Exists() && !bytes.Equal(result.Current.Value, k.value)
		k.token = result.Current.Token
	}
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

// End stops renewing the lock, and returns the write that frees it: at once, or
// after one more time-out if the outcome is unknown. Without that write it expires.
func (k *Lock) End(outcome call.Outcome) store.Write {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.timer != nil {
		k.timer.Stop()
		k.timer = nil
	}
	w := store.Write{Key: k.key, If: k.token}
	switch {
	case outcome == call.Unknown:
		w.Token, w.Value, w.TTL = store.NewToken(), k.value, k.timeout
	case outcome == call.NotRun && k.inherited: // this call did not run, but the earlier holder's may still be running
		w.Token, w.Value, w.TTL = store.NewToken(), k.value, k.lease+k.timeout
	}
	return w
}
