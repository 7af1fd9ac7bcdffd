package shared

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/toolgw/toolgw/internal/store"
)

// markLife is how long the mark of a commit is kept. It outlasts the request for it.
const markLife = 10 * time.Minute

// errInDoubt means that the host was killed after it had taken a commit.
var errInDoubt = errors.New("the process that had the store open has ended during a commit")

// Commit implements store.Store. Some MCP clients kill a wrapper that they no longer need, and that must not
// fail the calls of the others. So a commit that is in doubt is sent to the next host.
//
// Appends and blind writes must not be made twice. The embedded store applies a batch as a whole or not at
// all, so a batch with any of them also writes a mark, which tells whether they have been made.
func (s *Store) Commit(ctx context.Context, batch store.Batch) ([]store.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTime)
	defer cancel()
	asked := len(batch.Writes)
	mark := store.Write{Key: "commit/" + rand.Text(), Token: store.NewToken(), TTL: markLife}
	if len(batch.Appends) > 0 || slices.ContainsFunc(batch.Writes, func(w store.Write) bool { return w.Blind }) {
		batch.Writes = append(slices.Clip(batch.Writes), mark)
	}
	for {
		r, err := s.do(ctx, request{Method: commit, Batch: batch})
		if err == nil {
			return r.Results[:asked], nil
		}
		if !errors.Is(err, errInDoubt) {
			return nil, err
		}
		marked, err := store.GetOne(ctx, s, mark.Key)
		if err != nil {
			return nil, err
		}
		if marked.Exists() {
			batch = withoutRepeats(batch, mark)
		}
	}
}

// withoutRepeats returns what to send in place of a batch that has been applied, to learn its results. The
// mark stands in for each blind write, since it too counts as applied.
func withoutRepeats(batch store.Batch, mark store.Write) store.Batch {
	writes := slices.Clone(batch.Writes)
	for i, w := range writes {
		if w.Blind {
			writes[i] = mark
		}
	}
	return store.Batch{Writes: writes}
}
