package memory

import (
	"context"

	"github.com/toolgw/toolgw/internal/store"
)

// Lose empties the store, and makes it report that loss.
func (s *Store) Lose() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.rows)
	clear(s.logs)
	s.loss = store.Loss{Found: s.nextTime(), Open: true, Signs: s.loss.Signs + 1}
}

// Loss implements store.Store.
func (s *Store) Loss() store.Loss {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.loss
}

// Settle implements store.Store. There is never anything to wait for.
func (s *Store) Settle(context.Context) error { return nil }

// Accept implements store.Store.
func (s *Store) Accept(ctx context.Context, loss store.Loss) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.usable(ctx); err != nil {
		return err
	}
	if loss.Found.Equal(s.loss.Found) {
		s.loss.Open = false
	}
	return nil
}
