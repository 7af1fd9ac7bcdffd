package limit

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// writeTime bounds the writing of one group of changes.
const writeTime = 2 * time.Second

var errContended = errors.New("too many gateways are writing one limit's counter")

// apply queues a change. One goroutine writes all that are queued for a counter in
// one swap, so a busy limit costs a gateway one round trip for each group of calls.
// After an error the change may or may not have been made.
func (l *Limits) apply(ctx context.Context, ch *change) error {
	ch.done = make(chan error, 1)
	l.mu.Lock()
	queue, busy := l.waiting[ch.Key]
	l.waiting[ch.Key] = append(queue, ch)
	l.mu.Unlock()
	if !busy {
		go l.drain(context.WithoutCancel(ctx), ch.Key)
	}
	select {
	case err := <-ch.done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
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
		kept := l.kept[key]
		delete(l.kept, key)
		l.keptCount -= len(kept)
		l.mu.Unlock()

		var err error
		seen, err = l.write(ctx, key, seen, group, kept)
		for _, ch := range group {
			ch.done <- err
		}
	}
}

// write applies a group of changes to a counter, and returns its new record. seen is the record
// as it was last known. If that is out of date, the swap fails and returns the current one.
func (l *Limits) write(ctx context.Context, key string, seen store.Record, group []*change, kept []chargeID) (store.Record, error) {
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
		c.close(kept)
		w := store.Write{
			Key: key, If: seen.Token, Token: store.NewToken(), Value: keyring.SealValue(l.keys, key, c),
			TTL: time.Duration(window+window/slots+1)*time.Microsecond + store.StepMargin,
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
