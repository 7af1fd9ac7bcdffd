package authz

import (
	"context"
	"errors"
	"fmt"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/toolgw/toolgw/internal/store"
)

const (
	// RenewEvery is how often the holder of a token's lease must renew it.
	RenewEvery = 2 * time.Second
	// leaseTime is how long a token works after the last renewal.
	leaseTime = 4 * RenewEvery
	// renewalWait is how long a call waits for a lease that has run out to be renewed. After an outage
	// of the gateway, or a machine's sleep, the agent's call may come just before the renewal.
	renewalWait = RenewEvery + time.Second
	// confirmedTime is how long a gateway relies on having found a lease in a shared store.
	confirmedTime = 250 * time.Millisecond
	// endedTime is how long an ended lease is remembered, so that a late renewal cannot bring it back.
	endedTime = 7 * 24 * time.Hour

	leasePrefix = "token-lease:"
	leaseHeld   = "held"
	leaseEnded  = "ended"
)

// ErrLeaseEnded means that a lease cannot be renewed, because its holder has ended it.
var ErrLeaseEnded = errors.New("its token belongs to a launch that has ended")

var (
	errLeaseRunOut = errors.New("its token lasts only as long as the `toolgw run` that made it, which has not been heard from")
	errNoLeases    = errors.New("the token's lease could not be read")
)

// Leases keeps the leases of the tokens that were minted with Grant.Leased. Such a token works only
// while its lease is held, so it can serve a program for days, and still be useless soon after that
// program is gone. The end of a lease is no revocation: what the token has already asked for stands.
//
// A lease's record holds nothing but its state, under the token's id. Leases is safe for concurrent use.
type Leases struct {
	store store.Store
	// confirmed has, by token id, when the read began that last found the lease held.
	confirmed *lru.Cache[string, time.Time]
}

// NewLeases does not contact the store.
func NewLeases(s store.Store) *Leases {
	confirmed, _ := lru.New[string, time.Time](cachedTokens) // fails only for a size below one
	return &Leases{store: s, confirmed: confirmed}
}

// Renew makes the token with this id work for the next few seconds. It also begins a lease, and takes
// up one that has run out or that the store has lost.
func (l *Leases) Renew(ctx context.Context, tokenID string) error {
	key := leasePrefix + tokenID
	for expected := store.Absent; ; {
		write := store.Write{Key: key, If: expected, Token: store.NewToken(), Value: []byte(leaseHeld)}
		result, err := store.Swap(ctx, l.store, store.Lease(l.store, write, leaseTime))
		switch {
		case err != nil, result.Applied:
			return err
		case string(result.Current.Value) == leaseEnded:
			return ErrLeaseEnded
		}
		expected = result.Current.Token
	}
}

// End ends a lease for good. Once it has returned nil, every gateway refuses the token.
func (l *Leases) End(ctx context.Context, tokenID string) error {
	write := store.Write{Key: leasePrefix + tokenID, Blind: true, Token: store.NewToken(), Value: []byte(leaseEnded), TTL: endedTime}
	if _, err := store.Swap(ctx, l.store, write); err != nil {
		return err
	}
	if l.store.Shared() && !sleep(ctx, confirmedTime) {
		return ctx.Err()
	}
	return nil
}

// check returns an error unless a token's lease is held.
func (l *Leases) check(ctx context.Context, tokenID string) error {
	if at, ok := l.confirmed.Get(tokenID); ok && elapsed(at) < confirmedTime {
		return nil
	}
	for deadline := time.Now().Add(renewalWait); ; {
		start := time.Now()
		state, err := l.read(ctx, tokenID)
		switch {
		case err != nil:
			return fmt.Errorf("%w: %w", errNoLeases, err)
		case state == leaseEnded:
			return ErrLeaseEnded
		case state == leaseHeld:
			if l.store.Shared() { // reading any other store costs no round trip
				l.confirmed.Add(tokenID, start)
			}
			return nil
		case start.After(deadline), !sleep(ctx, confirmedTime):
			return errLeaseRunOut
		}
	}
}

// read returns leaseHeld, leaseEnded, or "" for a lease that has run out.
func (l *Leases) read(ctx context.Context, tokenID string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	record, err := store.GetOne(ctx, l.store, leasePrefix+tokenID)
	return string(store.Held(l.store, record).Value), err
}
