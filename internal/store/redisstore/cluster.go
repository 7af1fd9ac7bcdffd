package redisstore

import (
	"cmp"
	"context"
	"fmt"

	"github.com/toolgw/toolgw/internal/store"
)

// A Cluster has no step that is atomic across slots, so a batch goes in up to three
// rounds. A batch that fails in one takes no part in the next.
type round int

const (
	appendRound round = iota
	writeRound
	lastRound
)

// share is the part of some commits that one shard takes in one round.
type share struct {
	commits []commit
	// For each of commits, owners has the commit that it is part of, and places the
	// positions of its writes there.
	owners []int
	places [][]int
}

// of returns the index of an owner's part, which it begins if need be.
func (s *share) of(owner int) int {
	if n := len(s.owners); n == 0 || s.owners[n-1] != owner {
		s.commits, s.owners, s.places = append(s.commits, commit{}), append(s.owners, owner), append(s.places, nil)
	}
	return len(s.owners) - 1
}

func (s *Store) sendToCluster(ctx context.Context, commits []commit) []reply[[]store.Result] {
	replies := make([]reply[[]store.Result], len(commits))
	for i, c := range commits {
		replies[i].value = make([]store.Result, len(c.writes))
	}
	for round := appendRound; round <= lastRound; round++ {
		var runs []*run
		var sent []share
		for shard, share := range divide(commits, replies, round) {
			if len(share.commits) > 0 {
				runs, sent = append(runs, guarded(shard, encodeCommits(prefixes[shard]+"clock", share.commits))), append(sent, share)
			}
		}
		s.runAll(ctx, commitScript, runs, s.replicas)
		for i, share := range sent {
			share.collect(runs[i], replies)
		}
	}
	return replies
}

// guarded adds a key that never exists. While a slot is moving, both of its nodes
// then refuse the whole script, which could else stop halfway at a key that has left.
func guarded(shard int, r *run) *run {
	r.keys = append(r.keys, prefixes[shard]+"absent")
	return r
}

// divide returns each shard's share of a round.
func divide(commits []commit, replies []reply[[]store.Result], round round) *[shards]share {
	var shares [shards]share
	for owner, c := range commits {
		switch {
		case replies[owner].err != nil:
		case round != appendRound:
			late := map[string]bool{} // a batch's writes to one record keep their order
			for place, w := range c.writes {
				if w.last {
					late[w.key] = true
				}
				if share := &shares[w.shard]; late[w.key] == (round == lastRound) {
					i := share.of(owner)
					share.commits[i].writes, share.places[i] = append(share.commits[i].writes, w), append(share.places[i], place)
				}
			}
		case len(c.appends)+len(c.writes) == 0: // a ping asks them all
			for shard := range shares {
				shares[shard].of(owner)
			}
		default:
			for _, a := range c.appends {
				i := shares[a.shard].of(owner)
				shares[a.shard].commits[i].appends = append(shares[a.shard].commits[i].appends, a)
			}
		}
	}
	return &shares
}

// collect puts the answers to a share into the replies of its owners.
func (s *share) collect(r *run, replies []reply[[]store.Result]) {
	parts, err := decodeCommits(r, s.commits)
	for i, owner := range s.owners {
		whole := &replies[owner]
		if err != nil {
			whole.err = fmt.Errorf("redis: %w", err)
			continue
		}
		whole.err = cmp.Or(whole.err, parts[i].err)
		for j, result := range parts[i].value {
			whole.value[s.places[i][j]] = result
		}
	}
}
