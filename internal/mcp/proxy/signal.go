package proxy

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

const (
	signalLog      = "mcp/signals"
	signalLifetime = time.Minute
	signalWait     = time.Second
	maxTakeOvers   = 1024
)

// signal is a word to whichever replica holds a request or a session.
type signal struct {
	// Cancel is the requestName of a request that its agent has cancelled.
	Cancel   string    `json:"cancel,omitempty"`
	Progress *progress `json:"progress,omitempty"`
	Detour   *detour   `json:"detour,omitempty"`
	HandOver *handOver `json:"hand_over,omitempty"`
	Receipt  *receipt  `json:"receipt,omitempty"`
}

func (s *Server) signal(ctx context.Context, word signal) error {
	_, err := s.store.Commit(ctx, store.Batch{Appends: []store.Append{{Log: signalLog, Data: keyring.SealValue(s.keys, signalLog, word)}}})
	return err
}

// Run follows the signals of other replicas until ctx ends, and then ends the server's
// work in the background.
func (s *Server) Run(ctx context.Context) {
	defer s.background.close()
	if !s.store.Shared() {
		<-ctx.Done()
		return
	}
	var takeOvers errgroup.Group
	takeOvers.SetLimit(maxTakeOvers)
	defer takeOvers.Wait() //nolint:errcheck // none fails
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
				s.obey(ctx, word, &takeOvers)
			}
		}
		if time.Since(trimmed) > signalLifetime {
			trimmed = time.Now()
			_ = s.store.Trim(ctx, signalLog, store.PositionAt(s.store.Now().Add(-signalLifetime))) // or next time
		}
	}
}

func (s *Server) obey(ctx context.Context, word signal, takeOvers *errgroup.Group) {
	switch {
	case word.Cancel != "":
		s.cancelNamed(word.Cancel)
	case word.Progress != nil:
		s.audience.tell(*word.Progress)
	case word.Detour != nil:
		s.detours.deliver(*word.Detour)
	case word.Receipt != nil:
		s.receive(*word.Receipt)
	case word.HandOver != nil && word.HandOver.Holder == s.name:
		// One for which there is no room is withdrawn by its sender.
		takeOvers.TryGo(func() error {
			s.takeOver(ctx, *word.HandOver)
			return nil
		})
	}
}
