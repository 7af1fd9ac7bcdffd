package history

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/toolgw/toolgw/internal/audit/history/postgres"
	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// trustTime is how long a gateway trusts what it has read of the link. Nothing moves until a new link is older
// than that, so a gateway without a database always learns of it before it could miss anything.
const trustTime = time.Second

// ErrForeign means that the database holds the history of a store with other keys.
var ErrForeign = errors.New("the database holds the history of another deployment, which has another secret")

var errDetached = errors.New("an operator has detached the database")

// link ties a Redis to its database. Both keep the database's identity, so that either notices when the other has
// been emptied, exchanged or set back. The database also keeps a copy of the keyring.
type link struct {
	redis      *linkRecord
	db         *postgres.DB
	configured bool
	secrets    []secret.Text
	log        *slog.Logger

	// mu lets one goroutine at a time change what the database is expected to be.
	mu sync.Mutex
	// atStart is the token that the record had when this gateway started. A gateway attaches its database after a
	// detach that was made before then, but not after a later one.
	atStart store.Token
	// relist, if it is set, makes Redis list the logs that only the database has.
	relist func(context.Context) error
	// copied is the keyring of which the database is known to have a copy.
	copied []byte
}

// inUse reports whether anything may have moved.
func (l *link) inUse(ctx context.Context) bool {
	uses := func(s linkState) bool { return s.attached() || l.configured && !s.detached() }
	if uses(l.redis.last()) {
		return true
	}
	state, err := l.redis.recent(ctx)
	return err != nil || uses(state)
}

// sync tells the database what is expected of it, and returns why it is not usable. An error that is not
// store.ErrHistoryAway is Redis's.
func (l *link) sync(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	state, err := l.redis.load(ctx)
	switch {
	case err != nil:
		return err
	case !l.configured && !state.attached():
		return nil
	case !l.configured: // the database refuses for good
	case state.attached():
		l.db.Expect(state.identity())
		err = l.db.Check(ctx)
		if err == nil || errors.Is(err, postgres.ErrLost) { // it may be another deployment's, which says more
			return cmp.Or(l.copyKeys(ctx, state), err)
		}
		return err
	case state.detached() && state.token != l.atStart:
		l.db.Refuse(errDetached)
	default:
		if err := l.attach(ctx, state); err != nil {
			l.db.Refuse(err)
			return err
		}
	}
	return l.db.Check(ctx)
}

// inspect returns the database's identity and the store's keyring. It fails with ErrForeign if the database has
// the keys of another store. copied reports whether it has this very keyring.
func (l *link) inspect(ctx context.Context, state linkState) (found postgres.Identity, keys []byte, copied bool, _ error) {
	keys, err := keyring.Export(ctx, l.redis.store)
	if err != nil {
		return found, nil, false, err
	}
	found, kept, err := l.db.Owner().Load(ctx)
	if err != nil || found.ID == "" || bytes.Equal(keys, kept) {
		return found, keys, found.ID != "", err
	}
	if keys == nil { // Redis has just been emptied, and the gateways are about to write the keys back
		return found, nil, false, errors.New("the store has no keys")
	}
	// The copy in this store's own database does not open if the secret was rotated while that was away.
	if err := keyring.Same(keys, kept, l.secrets); err != nil && (found.ID != state.ID || !errors.Is(err, keyring.ErrWrongSecret)) {
		return found, nil, false, fmt.Errorf("%w: %w", store.ErrHistoryAway, ErrForeign)
	}
	return found, keys, false, nil
}

// copyKeys brings the database's copy of the keyring up to date.
func (l *link) copyKeys(ctx context.Context, state linkState) error {
	if keys, err := keyring.Export(ctx, l.redis.store); err != nil || keys == nil || bytes.Equal(keys, l.copied) {
		return nil // a failure of Redis is no reason to refuse the database
	}
	found, keys, copied, err := l.inspect(ctx, state)
	if err != nil || found.ID != state.ID {
		return err
	}
	if !copied {
		err = l.db.Owner().SaveKeyring(ctx, state.ID, keys)
	}
	if err == nil {
		l.copied = keys
	}
	return err
}

// attach links a Redis that has no database to this one, which is new or has outlived a loss of Redis.
func (l *link) attach(ctx context.Context, state linkState) error {
	found, keys, _, err := l.inspect(ctx, state)
	if err == nil && found.ID == "" {
		found, err = l.claim(ctx, state, found, keys)
	}
	if err != nil {
		return err
	}
	l.db.Expect(found)
	next := linkState{ID: found.ID, Moves: found.Moves, Lost: state.Lost}
	if found.Moves > 0 && !state.detached() {
		next.Lost = l.redis.store.Now() // what had not been moved is gone
	}
	if l.relist != nil {
		if err := l.relist(ctx); err != nil {
			return err
		}
	}
	saved, err := l.redis.save(ctx, state, next)
	if saved && !next.Lost.Equal(state.Lost) {
		l.log.Warn("Redis did not know the history that PostgreSQL holds, and has taken it up; what Redis had not yet moved is lost")
	}
	return err
}

// claim gives the database a new identity, and returns that.
func (l *link) claim(ctx context.Context, state linkState, old postgres.Identity, keys []byte) (postgres.Identity, error) {
	if err := l.db.Owner().Claim(ctx, old.ID, keys); err != nil {
		return old, err
	}
	found, _, _, err := l.inspect(ctx, state)
	return found, err
}

// accept goes on with a database that has lost history. It gets a new identity, so that no other copy passes for it.
func (l *link) accept(ctx context.Context) (bool, error) {
	if !errors.Is(l.sync(ctx), postgres.ErrLost) {
		return false, nil
	}
	state := l.redis.last()
	found, keys, _, err := l.inspect(ctx, state)
	if err == nil {
		found, err = l.claim(ctx, state, found, keys)
	}
	if err != nil {
		return false, err
	}
	accepted, err := l.redis.update(ctx, func(s *linkState) bool {
		same := s.ID == state.ID
		*s = linkState{ID: found.ID, Moves: found.Moves, Lost: l.redis.store.Now()}
		return same
	})
	if err != nil {
		return false, err
	}
	return accepted, l.sync(ctx)
}

func (l *link) detach(ctx context.Context) (bool, error) {
	return l.redis.update(ctx, func(s *linkState) bool {
		attached := s.attached()
		*s = linkState{Lost: l.redis.store.Now()}
		return attached
	})
}

// confirm counts a move in the database, and then in Redis.
func (l *link) confirm(ctx context.Context) error {
	state, err := l.redis.load(ctx)
	if err == nil && !state.attached() {
		err = l.sync(ctx)
		state = l.redis.last()
	}
	if err != nil {
		return err
	}
	next, err := l.db.Owner().Advance(ctx, state.identity())
	if err != nil {
		return err
	}
	var current string
	_, err = l.redis.update(ctx, func(s *linkState) bool {
		behind := s.ID == next.ID && s.Moves < next.Moves
		current, s.Moves = s.ID, next.Moves
		return behind
	})
	if err == nil && current != next.ID {
		return errors.New("the database was detached or exchanged during a move")
	}
	return err
}
