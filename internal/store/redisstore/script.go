package redisstore

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// confirmTime is how long a commit waits for replicas.
	confirmTime = timeout / 2
	// redirectPause is the wait before a script goes again to a slot that is moving.
	redirectPause = 10 * time.Millisecond
)

// run is one call of a script. On a sharded store its keys share a slot.
type run struct {
	part int // of the store, for a commit
	keys []string
	args []any

	answers []any
	err     error
}

// runAll executes the runs in one round trip to each primary, and sets the answers or the
// error of each. If confirm is set, a run fails unless enough replicas confirm it.
// A run is sent again only if the server said that it did not execute it.
func (s *servers) runAll(ctx context.Context, script *redis.Script, runs []*run, confirm bool) {
	if primary, ok := s.client.(*redis.Client); ok {
		s.runOn(ctx, primary, script, runs, confirm)
		return
	}
	for {
		var nodes sync.WaitGroup
		for primary, own := range s.byPrimary(ctx, runs) {
			nodes.Go(func() { s.runOn(ctx, primary, script, own, confirm) })
		}
		nodes.Wait()
		if firstError(runs) != nil {
			s.cluster.ReloadState(ctx)
		}
		if runs = slices.DeleteFunc(slices.Clone(runs), func(r *run) bool { return !redirected(r.err) }); len(runs) == 0 {
			return
		}
		select {
		case <-time.After(redirectPause):
		case <-ctx.Done():
			return
		}
	}
}

func (s *servers) byPrimary(ctx context.Context, runs []*run) map[*redis.Client][]*run {
	groups := map[*redis.Client][]*run{}
	for _, r := range runs {
		primary, err := s.cluster.MasterForKey(ctx, r.keys[0])
		r.answers, r.err = nil, err
		if err == nil {
			groups[primary] = append(groups[primary], r)
		}
	}
	return groups
}

func redirected(err error) bool {
	_, moved := redis.IsMovedError(err)
	_, ask := redis.IsAskError(err)
	return moved || ask || redis.IsTryAgainError(err)
}

func firstError(runs []*run) error {
	for _, r := range runs {
		if r.err != nil {
			return r.err
		}
	}
	return nil
}

func (s *servers) runOn(ctx context.Context, primary *redis.Client, script *redis.Script, runs []*run, confirm bool) {
	var replicas int
	if confirm {
		var err error
		if replicas, err = s.replicasFor(ctx, primary); err != nil {
			for _, r := range runs {
				r.answers, r.err = nil, err
			}
			return
		}
	}
	if unknown := s.pipe(ctx, primary, script.EvalSha, runs, replicas); len(unknown) > 0 {
		s.pipe(ctx, primary, script.Eval, unknown, replicas)
	}
}

type evaluator func(ctx context.Context, to redis.Scripter, keys []string, args ...any) *redis.Cmd

// pipe sends the runs in one pipeline, and returns those that failed because the server does
// not have the script. WAIT covers only the writes of its own connection, so it goes into the
// same pipeline.
func (s *servers) pipe(ctx context.Context, primary *redis.Client, eval evaluator, runs []*run, replicas int) (unknown []*run) {
	pipeline, calls := primary.Pipeline(), make([]*redis.Cmd, len(runs))
	for i, r := range runs {
		calls[i] = eval(ctx, pipeline, r.keys, r.args...)
	}
	var wait *redis.Cmd
	if replicas > 0 {
		wait = pipeline.Do(ctx, "wait", replicas, confirmTime.Milliseconds())
	}
	_, failure := pipeline.Exec(ctx)
	for i, r := range runs {
		r.answers, r.err = calls[i].Slice()
		switch {
		case calls[i].Err() == nil && calls[i].Val() == nil && failure != nil: // there was no connection
			r.err = failure
		case redis.HasErrorPrefix(r.err, "NOSCRIPT"):
			unknown = append(unknown, r)
		case r.err != nil && strings.Contains(r.err.Error(), "READONLY"): // Redis 6 puts it after the script's name
			s.conns.retire()
		case r.err == nil && wait != nil:
			r.err = s.primaries.confirmed(wait, replicas)
		}
	}
	return unknown
}
