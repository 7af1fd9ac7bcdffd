package resume

import (
	"context"
	"errors"
	"hash/maphash"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/jobs"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// These are the rules that a call's record names when it is refused with ErrFenced or ErrExpired.
const (
	RuleFenced  = "fenced"
	RuleExpired = "runs.keep"
)

var (
	// ErrFenced means that the caller has begun a later launch of the run.
	ErrFenced = errors.New("a later launch has begun")
	// ErrExpired means that the answers which the launch needs are no longer kept.
	ErrExpired = errors.New("the run's answers have expired")
)

// Launches holds the launches in one store, and the answers that they got. It is safe for concurrent use.
type Launches struct {
	store    store.Store
	keys     *keyring.Keyring
	expiries *jobs.Queue[scope]
	sizes    *sizes
	aheads   *aheads
	// archive is nil if answers stay in the store.
	archive Archive
	fetched *fetched
}

// New returns the launches of a store. Run must be running for their answers to be deleted. archive may be
// nil. Otherwise a [Mover] moves the answers there.
func New(s store.Store, archive Archive, k *keyring.Keyring, log *slog.Logger) *Launches {
	return &Launches{
		store: s, keys: k, expiries: jobs.New[scope]("resume", Lifetime, s, k, log),
		sizes: &sizes{seed: maphash.MakeSeed()}, aheads: &aheads{byScope: map[string]*ahead{}},
		archive: archive, fetched: &fetched{},
	}
}

// scope is one caller in one run. Both parts are keyed digests, and Name covers the run too.
type scope struct {
	Name string `json:"name"`
	Run  string `json:"run"`
}

func (s scope) key(kind, name string) string { return "resume/" + kind + "/" + s.Name + "/" + name }

// scopeNameIn returns the name of the scope whose method key has made a key.
func scopeNameIn(key string) string { return strings.Split(key, "/")[2] }

func (s scope) headKey() string { return "resume/head/" + s.Name }

// lastKey is that of an empty record, which is written with each call of any launch of the run.
func (s scope) lastKey() string { return "resume/last/" + s.Run }

// launchIndex lists all that a launch has stored. The records of its calls have the time at which the call
// began as their score, and any others have zero.
func (s scope) launchIndex(number int64) string {
	return s.key("launch", strconv.FormatInt(number, 10))
}

// head is the record of a scope. Times are in microseconds on the store's clock, here and in Entry.
type head struct {
	// Launch is a digest of the newest launch's id, and Number counts the launches from 1.
	Launch string `json:"launch"`
	Number int64  `json:"number"`
	// Live is set once that launch has sent a write. It is not set for the first, which has nothing to replay.
	Live bool `json:"live,omitzero"`
	// Floor is the number of the last earlier launch that was live. What that launch did not ask for
	// is out of date.
	Floor int64 `json:"floor,omitzero"`
	Began int64 `json:"began"`
	// Expired is set before the first of the scope's records is deleted.
	Expired bool `json:"expired,omitzero"`

	token   store.Token
	written time.Time
	// size is the count under the scope's sizeKey.
	size int64
}

// followedBy returns the head once another launch has begun.
func (h head) followedBy(id string) head {
	if h.Live {
		h.Floor = h.Number
	}
	h.Launch, h.Number, h.Live = id, h.Number+1, false
	return h
}

func (ls *Launches) decodeHead(s scope, stored store.Record) (h head, err error) {
	if stored.Exists() {
		h, err = keyring.UnsealValue[head](ls.keys, s.headKey(), stored.Value)
	}
	h.token, h.written = stored.Token, stored.Time
	return h, err
}

// readHead also returns the record under the scope's lastKey.
func (ls *Launches) readHead(ctx context.Context, s scope) (_ head, last store.Record, _ error) {
	stored, err := ls.store.Get(ctx, s.headKey(), s.lastKey(), s.sizeKey())
	if err != nil {
		return head{}, last, err
	}
	h, err := ls.decodeHead(s, stored[0])
	h.size, _ = strconv.ParseInt(string(stored[2].Value), 10, 64) // it is absent until a large answer is kept
	return h, stored[1], err
}

// putHead returns the write that replaces the record from which h was read.
func (ls *Launches) putHead(s scope, h head) store.Write {
	key := s.headKey()
	return store.Write{Key: key, If: h.token, Token: store.NewToken(), Value: keyring.SealValue(ls.keys, key, h), TTL: Lifetime, Last: true}
}

// put returns a write of a record that is deleted with its scope.
func put(key string, value []byte, places ...store.Place) store.Write {
	return store.Write{Key: key, Blind: true, Token: store.NewToken(), Value: value, TTL: Lifetime, Join: places}
}

// Caller says whose call it is.
type Caller struct {
	// Name stands for the caller. Callers with different names neither fence each other nor share answers.
	Name        string
	Run, Launch string
}

// names returns a caller's scope, and the digest of its launch's id.
func (ls *Launches) names(caller Caller) (_ scope, id string) {
	s := scope{Name: ls.keys.Name("launches", caller.Name, caller.Run), Run: ls.keys.Name("launches of a run", caller.Run)}
	return s, ls.keys.Name("launch", caller.Launch)
}

// Launch is a launch as one of its calls has found it. It is not safe for concurrent use.
type Launch struct {
	*Launches
	scope scope
	head  head
	// began is when the call came.
	began int64
	// taken is the entry that Find has last tried to take, as it was before, and takenAs is the token of that write.
	taken   *Entry
	takenAs store.Token
}

// Enter returns the launch of a call. A launch that the store has not seen before fences all the
// caller's earlier ones. keep is runs.keep. The error may be ErrFenced or ErrExpired.
func (ls *Launches) Enter(ctx context.Context, caller Caller, keep time.Duration) (*Launch, error) {
	s, id := ls.names(caller)
	for {
		// The time is taken first, so that a call which is not fenced began before any of the next launch's.
		now := ls.store.Now()
		h, last, err := ls.readHead(ctx, s)
		switch current := h.Launch == id; {
		case err != nil:
			return nil, err
		case current && h.Expired && h.Number > 1 && !h.Live:
			return nil, ErrExpired
		case current && (h.Expired || !now.After(quietUntil(h, last, keep))):
			return &Launch{Launches: ls, scope: s, head: h, began: now.UnixMicro()}, nil
		case current: // it has been quiet for long, but nothing is deleted yet, and this write prevents that
			_, err = store.Swap(ctx, ls.store, ls.putHead(s, h))
		default:
			err = ls.begin(ctx, s, id, h, h.Number > 0 && (h.Expired || now.After(endOf(h, last, keep))))
		}
		if err != nil {
			return nil, err
		}
	}
}

// begin tries to make a launch the newest in place of old's, unless it has been that before.
func (ls *Launches) begin(ctx context.Context, s scope, id string, old head, expired bool) error {
	// This is read after the head, and written before it, so a fenced launch never passes for a new one.
	fence, err := store.GetOne(ctx, ls.store, s.key("fenced", id))
	switch {
	case err != nil:
		return err
	case fence.Exists():
		return ErrFenced
	case expired:
		return ErrExpired
	}
	next := old.followedBy(id)
	first := put(s.key("fenced", old.Launch), nil, store.Place{Index: s.launchIndex(old.Number)})
	if old.Number == 0 {
		next.Began, first = ls.store.Now().UnixMicro(), ls.expiries.Add(s.Name, s)
	}
	_, err = ls.store.Commit(ctx, store.Batch{Writes: []store.Write{first, ls.putHead(s, next)}})
	return err
}

// IsFirst reports whether the launch has no earlier one to follow.
func (l *Launch) IsFirst() bool { return l.head.Number == 1 }

// HasExpired reports whether the launch has outlasted its run's answers. No launch can follow it then,
// so there is nothing to find or to keep.
func (l *Launch) HasExpired() bool { return l.head.Expired }

// Confirm returns ErrFenced or ErrExpired if that has come about since Enter.
func (l *Launch) Confirm(ctx context.Context) error {
	stored, err := store.GetOne(ctx, l.store, l.scope.headKey())
	if err != nil {
		return err
	}
	return l.see(stored)
}

// see takes note of the scope's head as it is now.
func (l *Launch) see(stored store.Record) error {
	h, err := l.decodeHead(l.scope, stored)
	switch {
	case err != nil:
		return err
	case !stored.Exists():
		return errors.New("the store has lost the launch")
	case h.Launch != l.head.Launch:
		return ErrFenced
	case h.Expired:
		return ErrExpired
	}
	h.size = l.head.size
	l.head = h
	return nil
}
