package redisstore

import (
	"context"
	"fmt"
	"slices"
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

// run is one call of a script. On a Cluster its keys share a slot.
type run struct {
	keys []string
	args []any

	answers []any
	err     error
}

// runAll executes the runs in one round trip to each primary, and sets the answers or the
// error of each. If replicas is above zero, a run fails unless that many replicas confirm it.
// A run is sent again only if the server said that it did not execute it.
func (s *Store) runAll(ctx context.Context, script *redis.Script, runs []*run, replicas int) {
	if primary, ok := s.client.(*redis.Client); ok {
		runOn(ctx, primary, script, runs, replicas)
		return
	}
	for {
		var nodes sync.WaitGroup
		for primary, own := range s.byPrimary(ctx, runs) {
			nodes.Go(func() { runOn(ctx, primary, script, own, replicas) })
		}
		nodes.Wait()
		if slices.ContainsFunc(runs, func(r *run) bool { return r.err != nil }) {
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

func (s *Store) byPrimary(ctx context.Context, runs []*run) map[*redis.Client][]*run {
	groups := map[*redis.Client][]*run{}
	for _, r := range runs {
		primary, err := s.cluster.MasterForKey(ctx, r.keys[0])
		r.err = err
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

func runOn(ctx context.Context, primary *redis.Client, script *redis.Script, runs []*run, replicas int) {
	if unknown := pipe(ctx, primary, script.EvalSha, runs, replicas); len(unknown) > 0 {
		pipe(ctx, primary, script.Eval, unknown, replicas)
	}
}

type evaluator func(ctx context.Context, to redis.Scripter, keys []string, args ...any) *redis.Cmd

// pipe sends the runs in one pipeline, and returns those that failed because the server does
// not have the script. WAIT covers only the writes of its own connection, so it goes into the
// same pipeline.
func pipe(ctx context.Context, primary *redis.Client, eval evaluator, runs []*run, replicas int) (unknown []*run) {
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
		case r.err == nil && wait != nil:
			r.err = confirmed(wait, replicas)
		}
	}
	return unknown
}

func confirmed(wait *redis.Cmd, replicas int) error {
	count, err := wait.Int()
	if err == nil && count < replicas {
		return fmt.Errorf("%d of the %d replicas that store.replicas asks for confirmed the write within %v", count, replicas, confirmTime)
	}
	return err
}
