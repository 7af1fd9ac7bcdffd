package resume

import (
	"context"
	"strings"
	"time"

	"github.com/toolgw/toolgw/internal/share"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/jobs"
)

const (
	// longestRun is how long after its first call a run can be resumed, however active it is.
	longestRun = 2 * 366 * 24 * time.Hour
	// Lifetime is the TTL of every record. It outlasts its run, so none needs renewing, and none stays for
	// ever if its job is lost.
	Lifetime = longestRun + store.StepMargin
	// markerLife is how long an expired run still refuses launches.
	markerLife = 90 * 24 * time.Hour

	// longestPause bounds how long a job takes to notice that runs.keep has been lowered.
	longestPause = 24 * time.Hour
	retryPause   = time.Minute
	deletePage   = 256
)

// Holder implements jobs.Job. The job waits for no upstream.
func (scope) Holder() share.Holder { return share.Holder{} }

// quietUntil returns when a run will have been quiet for keep. last is the record under its lastKey.
func quietUntil(h head, last store.Record, keep time.Duration) time.Time {
	if last.Time.After(h.written) {
		return last.Time.Add(keep)
	}
	return h.written.Add(keep)
}

// endOf returns when a scope's answers expire, unless its run has another call.
func endOf(h head, last store.Record, keep time.Duration) time.Time {
	quiet, latest := quietUntil(h, last, keep), time.UnixMicro(h.Began).Add(longestRun)
	if latest.Before(quiet) {
		return latest
	}
	return quiet
}

// Run deletes the answers of the runs that have been quiet for runs.keep, until ctx ends. keep returns that
// setting as it is now.
func (ls *Launches) Run(ctx context.Context, keep func() time.Duration) {
	ls.expiries.Run(ctx, func(ctx context.Context, s scope, tries int) time.Duration {
		wait, err := ls.expire(ctx, s, keep(), tries)
		if err != nil {
			return retryPause
		}
		return wait
	})
}

// expire deletes a scope's records if that is due, and otherwise returns how long to wait.
func (ls *Launches) expire(ctx context.Context, s scope, keep time.Duration, tries int) (time.Duration, error) {
	h, last, err := ls.readHead(ctx, s)
	switch left := endOf(h, last, keep).Sub(ls.store.Now()); {
	case err != nil:
		return 0, err
	case h.Number == 0 && tries == 0: // the job is stored before the head
		return retryPause, nil
	case h.Number == 0:
		return jobs.Finished, nil
	case !h.Expired && left >= 0:
		return min(left+time.Millisecond, longestPause), nil
	case !h.Expired:
		h.Expired = true
		marker := ls.putHead(s, h)
		marker.TTL = markerLife
		if result, err := store.Swap(ctx, ls.store, marker); err != nil || !result.Applied {
			return 0, err // a call has come just now
		}
	}
	for number := range h.Number {
		if err := ls.deleteLaunch(ctx, s, number+1); err != nil {
			return 0, err
		}
	}
	if ls.archive != nil {
		_ = ls.archive.Delete(ctx, s.Name) // if it is away, Mover.Prune does this later
	}
	if ls.store.Now().Sub(last.Time) >= keep { // else another caller of the run still needs it
		_, err = store.Swap(ctx, ls.store, store.Write{Key: s.lastKey(), If: last.Token})
	}
	return jobs.Finished, err
}

func (ls *Launches) deleteLaunch(ctx context.Context, s scope, number int64) error {
	index := s.launchIndex(number)
	for {
		members, err := ls.store.Range(ctx, index, store.Page{Limit: deletePage})
		if err != nil || len(members) == 0 {
			return err
		}
		var writes []store.Write
		for _, m := range members {
			w := store.Write{Key: m.Key}
			if strings.HasPrefix(m.Key, s.entryKey("")) {
				e, err := ls.decodeEntry(m.Key, m.Record)
				if err != nil {
					return err
				}
				// The entry goes last, because it is the only way to its answer.
				w, writes = s.removeEntry(e), append(writes, store.Write{Key: s.answerKey(e.ID), Blind: true})
			}
			w.Blind, w.Last, w.Leave = true, true, append(w.Leave, index)
			writes = append(writes, w)
		}
		if _, err := ls.store.Commit(ctx, store.Batch{Writes: writes}); err != nil {
			return err
		}
	}
}
