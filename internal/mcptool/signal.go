package mcptool

import (
	"context"
	"time"

	"github.com/toolgw/toolgw/internal/keyring"
	"github.com/toolgw/toolgw/internal/store"
)

const (
	signalLog      = "mcp/signals"
	signalLifetime = time.Minute
	signalWait     = time.Second
)

// signal is a word to whichever replica holds a request.
type signal struct {
	// Cancel is the requestName of a request that its agent has cancelled.
	Cancel string `json:"cancel,omitempty"`
}

func (s *Server) signal(ctx context.Context, word signal) error {
	_, err := s.store.Commit(ctx, store.Batch{Appends: []store.Append{{Log: signalLog, Data: keyring.SealValue(s.keys, signalLog, word)}}})
	return err
}

// Run follows the signals of other replicas until ctx ends.
func (s *Server) Run(ctx context.Context) {
	if !s.store.Shared() {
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
			if word, err := keyring.UnsealValue[signal](s.keys, signalLog, entry.Data); err == nil {
				s.obey(word)
			}
		}
		if time.Since(trimmed) > signalLifetime {
			trimmed = time.Now()
			_ = s.store.Trim(ctx, signalLog, store.PositionAt(s.store.Now().Add(-signalLifetime))) // or next time
		}
	}
}

func (s *Server) obey(word signal) {
	if word.Cancel != "" {
		s.cancelNamed(word.Cancel)
	}
}
