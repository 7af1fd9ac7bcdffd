package steps

import (
	"context"
	"math"
	"strconv"
	"time"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// A log does not expire by itself. So each entry leaves a reminder, and any gateway that finds one due looks at
// its run. All of that work is safe to repeat, so gateways do not coordinate it.
const (
	remindersIndex = "steps/reminders"
	remindersPage  = 64
	// remindersPerKeep is how many reminders a busy run leaves within Keep. Its entries share them.
	remindersPerKeep = 8
	longestPause     = time.Minute
	// trimDelay lies between noting that steps have expired and deleting them. A reader asks for the note and
	// for the log side by side, and must not miss both.
	trimDelay = time.Minute
	// The note outlasts the steps by this many of their lifetimes, as the journal's markers do.
	expiredLife = 3
)

func expiredKey(run string) string { return "steps/expired/" + run }

// reminder says to look at a run. If TrimBefore is set, it says to delete the entries before that position.
type reminder struct {
	Run        string         `json:"run"`
	TrimBefore store.Position `json:"trim_before,omitzero"`
}

// remind returns the write of a reminder, which is applied unless that one exists.
func (s *Steps) remind(r reminder, due time.Time) store.Write {
	key := remindersIndex + "/" + r.Run + "/" + strconv.FormatInt(due.UnixMicro(), 10)
	return store.Write{
		Key: key, Token: store.NewToken(), Value: keyring.SealValue(s.keys, key, r),
		Join: []store.Place{{Index: remindersIndex, Score: due.UnixMicro()}},
	}
}

// remindAfterKeep returns the reminder for an entry that was made at a time.
func (s *Steps) remindAfterKeep(run string, made time.Time) store.Write {
	keep := s.options.Keep()
	period := keep / remindersPerKeep
	return s.remind(reminder{Run: run}, made.Add(keep).Truncate(period).Add(period))
}

// Run deletes the steps that have expired, until ctx ends.
func (s *Steps) Run(ctx context.Context) {
	for {
		select {
		case <-time.After(min(s.options.Keep(), longestPause)):
		case <-ctx.Done():
			return
		}
		s.cache.dropOld()
		if err := s.expire(ctx); err != nil && ctx.Err() == nil {
			s.options.Log.Warn("expired steps could not be deleted; trying again later", "error", err)
		}
	}
}

// expire follows the reminders that are due. One that fails does not hold up the others.
func (s *Steps) expire(ctx context.Context) (failure error) {
	for m, err := range store.Members(ctx, s.store, remindersIndex, store.Page{Limit: remindersPage}) {
		if err != nil {
			return err
		}
		if m.Score > s.store.Now().UnixMicro() {
			break
		}
		if err := s.follow(ctx, m); err != nil {
			failure = err
		}
	}
	return failure
}

func (s *Steps) follow(ctx context.Context, m store.Member) error {
	r, err := keyring.UnsealValue[reminder](s.keys, m.Key, m.Value)
	if err != nil {
		return err
	}
	var writes []store.Write
	if r.TrimBefore != 0 {
		err = s.store.Trim(ctx, logName(r.Run), r.TrimBefore)
	} else {
		writes, err = s.review(ctx, r.Run)
	}
	if err != nil {
		return err
	}
	_, err = s.store.Commit(ctx, store.Batch{Writes: append(writes, store.Write{Key: m.Key, If: m.Token, Last: true})})
	return err
}

// review returns the writes that expire a run's steps: all of them if it has paused for Keep, and otherwise those
// that have outlived Retention.
func (s *Steps) review(ctx context.Context, run string) (writes []store.Write, _ error) {
	oldest, err := s.store.Read(ctx, logName(run), store.Span{Limit: 1})
	if err != nil {
		return nil, err
	}
	newest, err := s.store.Read(ctx, logName(run), store.Span{Limit: 1, Reverse: true})
	if err != nil || len(oldest) == 0 || len(newest) == 0 {
		return nil, err
	}
	now, keep := s.store.Now(), s.options.Keep()
	life, before := max(keep, s.options.Retention), newest[0].Position+1
	if last := time.UnixMicro(int64(newest[0].Position)); now.Sub(last) < keep {
		writes, before = append(writes, s.remindAfterKeep(run, last)), store.PositionAt(now.Add(-life))
	}
	if oldest[0].Position >= before {
		return writes, nil
	}
	note := store.Write{Key: expiredKey(run), Blind: true, Token: store.NewToken(), TTL: expiredLife * min(life, math.MaxInt64/expiredLife)}
	trim := s.remind(reminder{Run: run, TrimBefore: before}, now.Add(trimDelay))
	trim.Last = true // no step is deleted without the note
	return append(writes, note, trim), nil
}
