package resume

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/toolgw/toolgw/internal/store"
)

// Archive is where answers go to leave the store's memory. It holds their records as they were in the store,
// under the names of their scopes. A record is known by its time and its token, and never changes.
type Archive interface {
	// Put adds records to their scopes. It is safe to repeat.
	Put(ctx context.Context, byScope map[string][]store.Member) error
	// From returns a scope's record with a time and a token, if it has that, and some of those that were written next.
	From(ctx context.Context, scope string, written time.Time, token store.Token) ([]store.Member, error)
	// Delete removes a scope and all its records.
	Delete(ctx context.Context, scope string) error
	// Unchecked returns up to limit scopes that were last checked before a time, each with the time of its newest
	// record. They count as checked now.
	Unchecked(ctx context.Context, before, now time.Time, limit int) (map[string]time.Time, error)
}

// ErrAnswerLost means that an answer was moved to the archive, which no longer has it.
var ErrAnswerLost = errors.New("PostgreSQL has lost a kept answer")

// stub stands in the store for an answer that has moved, and has the time and the token of that answer's record.
// The store thus still decides whether an entry has an answer, and which.
type stub struct {
	written time.Time
	token   store.Token
}

// stubSize tells a stub from an answer, because every sealed value is longer.
const stubSize = 16

func (s stub) encode() []byte {
	value := binary.BigEndian.AppendUint64(make([]byte, 0, stubSize), uint64(s.written.UnixMicro()))
	return binary.BigEndian.AppendUint64(value, uint64(s.token))
}

func decodeStub(value []byte) (_ stub, isStub bool) {
	if len(value) != stubSize {
		return stub{}, false
	}
	return stub{time.UnixMicro(int64(binary.BigEndian.Uint64(value))), store.Token(binary.BigEndian.Uint64(value[8:]))}, true
}

// follow returns the record of an entry's answer, given what the store has under its key, which may be a stub.
// It does not ask the archive if known is that record.
func (l *Launch) follow(ctx context.Context, id string, stored, known store.Record) (store.Record, error) {
	moved, isStub := decodeStub(stored.Value)
	switch {
	case !isStub:
		return stored, nil
	case known.Token == moved.token:
		return known, nil
	case l.archive == nil:
		return store.Record{}, fmt.Errorf("%w: this gateway's config has no history.postgres", store.ErrHistoryAway)
	}
	found, err := l.archive.From(ctx, l.scope.Name, moved.written, moved.token)
	if err != nil {
		return store.Record{}, err
	}
	if len(found) == 0 || found[0].Token != moved.token {
		return store.Record{}, ErrAnswerLost
	}
	l.fetched.add(found[1:])
	return found[0].Record, nil
}

// prefetch returns what is most likely the record of an entry's answer, so that the call need not wait for the
// archive while it holds that entry's position. An agent that gave up then would find the position taken, and
// its retry would get the next answer or be sent.
func (s *search) prefetch(ctx context.Context, e *Entry) (store.Record, error) {
	if s.archive == nil {
		return store.Record{}, nil
	}
	key := s.scope.answerKey(e.ID)
	if known := s.fetched.remove(key); known.Exists() {
		return known, nil
	}
	stored, err := store.GetOne(ctx, s.store, key)
	if err != nil {
		return stored, err
	}
	return s.follow(s.agent, e.ID, stored, store.Record{})
}
