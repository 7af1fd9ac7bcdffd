// Package loss decides what a gateway does when its store has lost writes that it had acknowledged.
//
// The back ends find the loss. After one, the store cannot tell a retry from a new action, so no
// write is sent until an operator has accepted that. Meanwhile each gateway writes back what it
// still has in memory.
package loss

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

const (
	watchEvery = 100 * time.Millisecond
	// sameLoss is how close the times are that the nodes of a Cluster give to one loss.
	sameLoss = time.Second
	// announcedKey is the record of the last loss that was announced, by any gateway.
	announcedKey = "loss/announced"
)

var errLost = errors.New("the store has lost data, and writes are refused until `toolgw store accept`")

// Options are what a Guard needs from the rest of the gateway.
type Options struct {
	Store store.Store
	// Continue lets writes go on after a loss.
	Continue bool
	Log      *slog.Logger
	// WriteKeys is Keyring.WriteBack, and WriteBack writes back everything else. Both must be safe to repeat.
	WriteKeys, WriteBack func(context.Context) error
	// Announce queues the notice of a loss.
	Announce func(context.Context, store.Loss) error
}

// Guard watches one store. It is safe for concurrent use.
type Guard struct {
	Options
	// outdated is set while the store has other keys than this gateway.
	outdated atomic.Bool

	mu sync.Mutex
	// logged, announced and mended are the store's loss as it was when each was last done.
	logged, announced, mended store.Loss
}

// New returns the guard of a store. It writes nothing back until Run is called.
func New(o Options) *Guard {
	g := &Guard{Options: o}
	if loss := o.Store.Loss(); !loss.Open {
		g.logged, g.announced, g.mended = loss, loss, loss
	}
	return g
}

// Lost reports whether the store has a loss that has not been accepted.
func (g *Guard) Lost() bool { return g.Store.Loss().Open }

// Err returns why writes are refused, or nil. Its text is fixed, so anyone may read it.
func (g *Guard) Err() error {
	switch {
	case g.outdated.Load():
		return keyring.ErrSuperseded
	case !g.Continue && g.Lost():
		return errLost
	}
	return nil
}

// Check returns a problem if a write must not be sent. Call it after the write's claim is stored:
// that commit has checked the store, so the first write after a loss is refused too.
func (g *Guard) Check(ctx context.Context) *call.Problem {
	if !g.Continue {
		if err := g.Store.Settle(ctx); err != nil {
			return call.CannotAsk("its store", err)
		}
	}
	err := g.Err()
	if err == nil {
		return nil
	}
	problem := call.Refusef(call.Unavailable, "This call was not sent, because the gateway's store has lost data, and it cannot tell "+
		"whether the call was made before. An operator has to deal with that. Tell the person you work for, and send the same call again later.")
	problem.Cause = err
	return problem
}

// Accept lets writes through again on every gateway, once this one has written back what it has.
// It returns the loss as it was before, which is not Open if there was nothing to accept.
func (g *Guard) Accept(ctx context.Context) (store.Loss, error) {
	if err := g.Store.Ping(ctx); err != nil { // it finds a loss that is only a moment old
		return store.Loss{}, err
	}
	if err := g.Store.Settle(ctx); err != nil {
		return store.Loss{}, err
	}
	loss, err := g.respond(ctx)
	if err != nil {
		return loss, err
	}
	return loss, g.Store.Accept(ctx, loss)
}

// Run responds to each loss until ctx ends.
func (g *Guard) Run(ctx context.Context) {
	tick := time.NewTicker(watchEvery)
	defer tick.Stop()
	for failing := false; ; {
		loss, err := g.respond(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			g.Log.Error("cannot write back the keys and revocations; retrying", "error", err)
		}
		failing = err != nil
		if !g.Store.Shared() && !loss.Open && !failing {
			return // such a store finds a loss only when it is opened
		}
		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		}
	}
}

// respond does whatever is still to be done about the store's loss, and returns that loss.
func (g *Guard) respond(ctx context.Context) (store.Loss, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	loss := g.Store.Loss()
	g.log(loss)
	if !loss.Open && loss == g.mended && loss.Found.Equal(g.announced.Found) {
		return loss, nil
	}
	return loss, errors.Join(g.mend(ctx, loss), g.announce(ctx, loss))
}

func (g *Guard) log(loss store.Loss) {
	isNew := loss.Found.Sub(g.logged.Found) > sameLoss || loss.Found.After(g.logged.Found) && !g.logged.Open
	switch {
	case isNew && g.Continue:
		g.Log.Error("the store has lost data, so retries may be sent again; writes go on, because store.on_loss is continue", "found", loss.Found)
	case isNew:
		g.Log.Error(errLost.Error(), "found", loss.Found)
	}
	if !loss.Open && (isNew || g.logged.Open) {
		g.Log.Info("the store's loss has been accepted")
	}
	g.logged = loss
}

// mend checks the keys for as long as the loss is open. A gateway that started on the emptied
// store has made keys of its own, and must notice when another writes the old ones back.
func (g *Guard) mend(ctx context.Context, loss store.Loss) error {
	err := g.WriteKeys(ctx)
	switch {
	case err == nil:
		g.outdated.Store(false)
	case errors.Is(err, keyring.ErrSuperseded):
		if !g.outdated.Swap(true) {
			g.Log.Error("this gateway refuses writes", "error", err)
		}
		err = nil
	}
	if err == nil && (loss.Signs != g.mended.Signs || loss.Open && !g.mended.Open) {
		err = g.WriteBack(ctx)
	}
	if err == nil {
		g.mended = loss
	}
	return err
}

// announce sends the notice of a loss, unless another gateway has.
func (g *Guard) announce(ctx context.Context, loss store.Loss) error {
	if loss.Found.Equal(g.announced.Found) {
		return nil
	}
	record, err := store.GetOne(ctx, g.Store, announcedKey)
	if err != nil {
		return err
	}
	last, _ := strconv.ParseInt(string(record.Value), 10, 64) // zero if there is no record
	if loss.Found.Sub(time.UnixMicro(last)).Abs() > sameLoss {
		if err := g.Announce(ctx, loss); err != nil {
			return err
		}
		found := strconv.AppendInt(nil, loss.Found.UnixMicro(), 10)
		if _, err := store.Swap(ctx, g.Store, store.Write{Key: announcedKey, Blind: true, Token: store.NewToken(), Value: found}); err != nil {
			return err
		}
	}
	g.announced = loss
	return nil
}
