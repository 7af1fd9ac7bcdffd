package idempotency

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/call/guess"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/httpio/coding"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// A mark is a record that names the last action to overwrite or to take back something. It
// ends the keyless window of an older action that set or made that thing, so that "set A,
// set B, set A" and "add, remove, add" both work.
//
// Its value is the action's id. A NUL and a sealed markDetail may follow.

// markDetail says what a write took back, and when it began.
type markDetail struct {
	guess.Mark
	Began int64 `json:"began"`
}

// maxResult is how much of a stored answer is read for the id of what it made.
const maxResult = 256 << 10

func (a *Actions) setMark(upstream, thing string) string {
	return "mark/" + a.keys.Name("set", upstream, thing)
}

// topicMark is the key of a guess.Mark. The upstream's dedupe.headers are part of it, so that
// one tenant's delete frees nothing of another's.
func (a *Actions) topicMark(s *subject, topic string) string {
	parts := []string{"deleted", s.call.Upstream, topic}
	if guess.IsPersonal(topic) {
		parts = append(parts, a.callerMark(s))
	}
	return "mark/" + a.keys.Name(appendHeaders(parts, s.call, s.tool.Upstream.Unlisted.Dedupe.Headers)...)
}

// callerMark is the key of the mark that names a caller's last write.
func (a *Actions) callerMark(s *subject) string {
	if s.broad == "" {
		s.broad = a.Caller(s.call)
	}
	return "mark/by/" + s.broad
}

func (r *record) leave(mark string) store.Write {
	return store.Write{
		Key: mark, Blind: true, Token: store.NewToken(), Value: []byte(r.ID),
		TTL: time.Duration(r.MarkTTL) * time.Microsecond,
	}
}

// marksOf returns the marks that an action leaves as it ends in r.
func (a *Actions) marksOf(s *subject, r *record) (writes []store.Write) {
	if r.State != call.Done && r.State != call.Unknown || !guess.Kind(s.call.Guess).Changes() {
		return nil
	}
	if writes = append(writes, r.leave(a.callerMark(s))); r.Sets != "" {
		writes = append(writes, r.leave(r.Sets))
	}
	if r.State != call.Done {
		return writes
	}
	for _, mark := range guess.Marks(s.call) {
		w := r.leave(a.topicMark(s, mark.Topic))
		w.Value = append(append(w.Value, 0), keyring.SealValue(a.keys, w.Key, markDetail{mark, r.Began})...)
		writes = append(writes, w)
	}
	return writes
}

// mayBeTakenBack reports whether later writes can end the window of the subject's action.
func (s *subject) mayBeTakenBack() bool {
	return s.basis == byRetry || s.basis == byContent && s.tool.Dedupe.Repeat != config.RepeatNever
}

// sequel is what the marks say of the time since an action was done.
type sequel struct {
	// ended is set if a write has overwritten the action or taken it back.
	ended bool
	// wrote is set if the action's caller has made any other write.
	wrote bool
}

// sequelOf reads the marks that concern a done action, in one round trip. The subject has the
// action's content, so the record need not keep what its arguments named.
func (a *Actions) sequelOf(ctx context.Context, s *subject, r *record) (after sequel, _ error) {
	var done guess.Done
	keys := slices.Clone(r.EndedBy)
	if s.mayBeTakenBack() {
		result, _ := coding.Decode(r.body, coding.Of(r.Header), maxResult) // its start is enough
		done = guess.NewDone(s.call, result)
		for _, topic := range done.Topics() {
			keys = append(keys, a.topicMark(s, topic))
		}
		keys = append(keys, a.callerMark(s))
	}
	if len(keys) == 0 {
		return sequel{}, nil
	}
	marks, err := a.store.Get(ctx, keys...)
	for i, stored := range marks {
		id, sealed, _ := strings.Cut(string(stored.Value), "\x00")
		switch topic := i - len(r.EndedBy); {
		case !stored.Exists() || id == r.ID || stored.Time.Before(r.written):
		case topic < 0:
			after.ended = true
		case topic == len(done.Topics()):
			after.wrote = true
		default:
			mark := markDetail{Began: r.Began}
			if sealed != "" {
				if mark, err = keyring.UnsealValue[markDetail](a.keys, keys[i], []byte(sealed)); err != nil {
					return sequel{}, err
				}
			}
			mark.Topic = done.Topics()[topic]
			// A write that began first and only ended later may have run first too.
			after.ended = after.ended || mark.Began >= r.Began && done.TakenBackBy(mark.Mark)
		}
	}
	return after, err
}
