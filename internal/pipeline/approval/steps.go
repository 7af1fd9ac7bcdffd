package approval

import (
	"context"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

const (
	stepsPage    = 64
	stepsWorkers = 16
)

// Keep makes a done action last as if it had ended at until. It must be safe to repeat.
type Keep func(ctx context.Context, key, id string, until time.Time) error

// Step is a done action of a run.
type Step struct {
	// Run is a keyed digest of the run's id, as everywhere in this package but in a Request.
	Run    string `json:"run"`
	Key    string `json:"key"`
	Action string `json:"action"`
	// Window is at least as long as the action is remembered, in microseconds.
	Window int64 `json:"window"`
}

// Steps keeps the done actions of a run in the store while the run waits for an approval. A request
// can wait for days, and an agent that then starts its run again must not do those steps twice.
//
// Each run has an index of its steps, ordered by the time until which they are kept, and a deadline
// once it has asked for an approval. A request moves the deadline and then goes through the index.
// A step joins the index and then reads the deadline. So one of the two always sees the other.
type Steps struct {
	store store.Store
	keys  *keyring.Keyring
	keep  Keep
	scans singleflight.Group
}

func stepsIndex(run string) string  { return "done/" + run }
func deadlineKey(run string) string { return "waiting/" + run }

// Add returns the writes to commit with a step's result. The last one only reads: if its result has
// a current record, the run has a deadline, and KeepIfWaiting must be called.
func (s *Steps) Add(step Step) []store.Write {
	deadline := store.Peek(deadlineKey(step.Run))
	deadline.Last = true
	return []store.Write{s.put(step, time.Time{}), deadline}
}

// put returns the write that lists a step as kept until a time. With no time it lists a new step,
// and leaves alone one that is listed already.
func (s *Steps) put(step Step, until time.Time) store.Write {
	index := stepsIndex(step.Run)
	key := index + "/" + step.Action
	w := store.Write{
		Key: key, Token: store.NewToken(), Value: keyring.SealValue(s.keys, key, step),
		TTL: time.Duration(step.Window) * time.Microsecond, Join: []store.Place{{Index: index}},
	}
	if !until.IsZero() {
		w.Blind, w.Join[0].Score = true, until.UnixMicro()
		w.TTL += max(until.Sub(s.store.Now()), 0)
	}
	return w
}

// KeepIfWaiting keeps a step until its run's deadline, if there is one.
func (s *Steps) KeepIfWaiting(ctx context.Context, step Step) error {
	stored, err := store.GetOne(ctx, s.store, deadlineKey(step.Run))
	if err != nil || !stored.Exists() {
		return err
	}
	return s.keepUntil(ctx, step, deadlineIn(stored))
}

func (s *Steps) keepUntil(ctx context.Context, step Step, until time.Time) error {
	if err := s.keep(ctx, step.Key, step.Action, until); err != nil {
		return err
	}
	_, err := store.Swap(ctx, s.store, s.put(step, until))
	return err
}

// deadlineIn reads a stored deadline, which is a time in microseconds, in decimal.
func deadlineIn(stored store.Record) time.Time {
	micros, _ := strconv.ParseInt(string(stored.Value), 10, 64) // zero if there is none
	return time.UnixMicro(micros)
}

// keepAll keeps every step of a run, done or still to come, until a time or later.
func (s *Steps) keepAll(ctx context.Context, run string, until time.Time) error {
	// Rounding up lets all the requests of one hour share a single pass over the steps.
	until = until.Truncate(time.Hour).Add(time.Hour)
	_, err, _ := s.scans.Do(until.String()+run, func() (any, error) {
		if err := s.moveDeadline(ctx, run, until); err != nil {
			return nil, err
		}
		return nil, s.scan(ctx, run, until)
	})
	return err
}

func (s *Steps) moveDeadline(ctx context.Context, run string, until time.Time) error {
	key := deadlineKey(run)
	stored, err := store.GetOne(ctx, s.store, key)
	for result := (store.Result{Current: stored}); err == nil && !result.Applied && deadlineIn(result.Current).Before(until); {
		result, err = store.Swap(ctx, s.store, store.Write{
			Key: key, If: result.Current.Token, Token: store.NewToken(),
			Value: strconv.AppendInt(nil, until.UnixMicro(), 10), TTL: max(until.Sub(s.store.Now()), time.Second),
		})
	}
	return err
}

// scan keeps the steps that are not yet kept until a time. Those come first in the index.
func (s *Steps) scan(ctx context.Context, run string, until time.Time) error {
	workers, ctx := errgroup.WithContext(ctx)
	workers.SetLimit(stepsWorkers)
	for m, err := range store.Members(ctx, s.store, stepsIndex(run), store.Page{Limit: stepsPage}) {
		if err == nil && m.Score >= until.UnixMicro() {
			break
		}
		workers.Go(func() error {
			if err != nil {
				return err
			}
			step, err := keyring.UnsealValue[Step](s.keys, m.Key, m.Value)
			if err != nil {
				return err
			}
			return s.keepUntil(ctx, step, until)
		})
	}
	return workers.Wait()
}
