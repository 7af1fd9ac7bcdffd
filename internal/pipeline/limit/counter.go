package limit

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

const (
	// slots is how many parts a window is divided into: a minute each for a window of an hour.
	// A charge counts until one whole window after the end of its slot, so no stretch of that
	// length ever holds more than max.
	slots = 60
	// writeTime bounds the writing of one group of changes.
	writeTime = 2 * time.Second
)

var errContended = errors.New("too many gateways are writing one limit's counter")

// counter is a sliding window, as the store keeps it.
type counter struct {
	Spent []spent `json:"spent"` // oldest first
}

type spent struct {
	Slot   int64 `json:"slot"` // when the slot ends, in microseconds
	Amount int64 `json:"amount"`
}

// change is a charge, or a refund if its amount is negative.
type change struct {
	Charge
	max  int64
	done chan error

	// A charge that does not fit is told what is left, and when it would fit.
	left int64
	wait time.Duration
}

// apply queues a change. One goroutine writes all that are queued for a counter in
// one swap, so a busy limit costs a gateway one round trip for each group of calls.
// It ignores the end of ctx: a caller who gave up would not know of a charge that it has to refund.
func (l *Limits) apply(ctx context.Context, ch *change) error {
	ch.done = make(chan error, 1)
	l.mu.Lock()
	queue, busy := l.waiting[ch.Key]
	l.waiting[ch.Key] = append(queue, ch)
	l.mu.Unlock()
	if !busy {
		go l.drain(context.WithoutCancel(ctx), ch.Key)
	}
	return <-ch.done
}

func (l *Limits) drain(ctx context.Context, key string) {
	var seen store.Record
	for {
		l.mu.Lock()
		group := l.waiting[key]
		l.waiting[key] = nil
		if group == nil {
			delete(l.waiting, key)
			l.mu.Unlock()
			return
		}
		l.mu.Unlock()

		var err error
		seen, err = l.write(ctx, key, seen, group)
		for _, ch := range group {
			ch.done <- err
		}
	}
}

// write applies a group of changes to a counter, and returns its new record. seen is the record
// as it was last known. If that is out of date, the swap fails and returns the current one.
func (l *Limits) write(ctx context.Context, key string, seen store.Record, group []*change) (store.Record, error) {
	ctx, cancel := context.WithTimeout(ctx, writeTime)
	defer cancel()
	for conflicts := 0; ctx.Err() == nil; conflicts++ {
		var c counter
		var err error
		if seen.Exists() {
			if c, err = keyring.UnsealValue[counter](l.keys, key, seen.Value); err != nil {
				return store.Record{}, err
			}
		}
		now, window := l.store.Now().UnixMicro(), group[0].Window
		c.expire(now, window)
		for _, ch := range group {
			c.change(ch, now)
		}
		w := store.Write{
			Key: key, If: seen.Token, Token: store.NewToken(), Value: keyring.SealValue(l.keys, key, c),
			TTL: time.Duration(window+window/slots+1) * time.Microsecond,
		}
		result, err := store.Swap(ctx, l.store, w)
		if err != nil {
			return store.Record{}, err
		}
		if result.Applied {
			return store.Record{Token: w.Token, Value: w.Value}, nil
		}
		seen = result.Current
		if conflicts > 1 {
			time.Sleep(rand.N(time.Duration(min(conflicts, 10)) * time.Millisecond))
		}
	}
	return store.Record{}, errContended
}

func (c *counter) expire(now, window int64) {
	c.Spent = slices.DeleteFunc(c.Spent, func(s spent) bool { return s.Slot+window <= now })
}

func (c *counter) change(ch *change, now int64) {
	if ch.Amount < 0 {
		if i := slices.IndexFunc(c.Spent, func(s spent) bool { return s.Slot == ch.Slot }); i >= 0 {
			c.Spent[i].Amount = max(c.Spent[i].Amount+ch.Amount, 0)
		}
		return
	}
	left := ch.max
	for _, s := range c.Spent {
		left -= s.Amount
	}
	ch.left, ch.wait = max(left, 0), 0
	for _, s := range c.Spent {
		if left >= ch.Amount {
			break
		}
		left, ch.wait = left+s.Amount, time.Duration(s.Slot+ch.Window-now)*time.Microsecond
	}
	if ch.wait > 0 {
		return
	}
	width := max(ch.Window/slots, 1)
	ch.Slot = (now/width + 1) * width
	if last := len(c.Spent) - 1; last >= 0 && c.Spent[last].Slot >= ch.Slot {
		ch.Slot = c.Spent[last].Slot
		c.Spent[last].Amount += ch.Amount
	} else {
		c.Spent = append(c.Spent, spent{ch.Slot, ch.Amount})
	}
}
