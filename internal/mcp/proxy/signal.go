package proxy

import (
	"context"
	"time"

	"github.com/toolgw/toolgw/internal/mcp/sse"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

const (
	signalLog      = "mcp/signals"
	signalLifetime = time.Minute
	// signalWait is how long one read of the log waits for a signal, and the pause after a read has failed.
	signalWait = time.Second
)

// signal is a message to whichever replica holds a request or a session. One of its fields is set.
type signal struct {
	// Cancel is the name of a request that its agent has cancelled.
	Cancel   string        `json:"cancel,omitempty"`
	Progress *progress     `json:"progress,omitempty"`
	Rerouted *rerouted     `json:"detour,omitempty"`
	HandOver *sse.HandOver `json:"hand_over,omitempty"`
	Receipt  *sse.Receipt  `json:"receipt,omitempty"`
}

// signals is a log in the store that every replica reads.
type signals struct {
	store store.Store
	keys  *keyring.Keyring
}

// hasReplicas reports whether other gateways may share the store.
func (s signals) hasReplicas() bool { return s.store.Shared() }

func (s signals) send(ctx context.Context, sig signal) error {
	_, err := s.store.Commit(ctx, store.Batch{Appends: []store.Append{{Log: signalLog, Data: keyring.SealValue(s.keys, signalLog, sig)}}})
	return err
}

// SendHandOver implements sse.Replicas.
func (s signals) SendHandOver(ctx context.Context, h sse.HandOver) error {
	return s.send(ctx, signal{HandOver: &h})
}

// SendReceipt implements sse.Replicas.
func (s signals) SendReceipt(ctx context.Context, r sse.Receipt) error {
	return s.send(ctx, signal{Receipt: &r})
}

// follow calls handle for each new signal, this gateway's own included, until ctx ends. It also
// trims the old signals from the log.
func (s signals) follow(ctx context.Context, handle func(signal)) {
	if !s.hasReplicas() {
		<-ctx.Done()
		return
	}
	after, trimmed := store.PositionAt(s.store.Now()), time.Now()
	for ctx.Err() == nil {
		entries, err := s.store.Read(ctx, signalLog, store.Span{After: after, Limit: 100, Wait: signalWait})
		if err != nil {
			select {
			case <-time.After(signalWait):
			case <-ctx.Done():
			}
		}
		for _, entry := range entries {
			after = entry.Position
			if sig, err := keyring.UnsealValue[signal](s.keys, signalLog, entry.Data); err == nil {
				handle(sig)
			}
		}
		if time.Since(trimmed) > signalLifetime {
			trimmed = time.Now()
			_ = s.store.Trim(ctx, signalLog, store.PositionAt(s.store.Now().Add(-signalLifetime))) // the next trim makes up for a failure
		}
	}
}
