package redisstore

import (
	"cmp"
	"context"
	"fmt"

	"github.com/toolgw/toolgw/internal/store"
)

// round is a step of a commit on a sharded store. It cannot change several slots atomically,
// so a batch is sent in up to three rounds: its appends, its writes, and the writes marked
// Last. A batch that fails in one round is left out of the later ones.
type round int

const (
	appendRound round = iota
	writeRound
	lastRound
)

// share holds the parts of several commits that go to one shard in one round.
type share struct {
	commits []commit
	// owners[i] is the index of the whole commit that commits[i] is a part of. places[i] has
	// the indexes that the part's writes have in that whole commit.
	owners []int
	places [][]int
}

// of returns the index in commits of an owner's part, and adds an empty part if there is none
// yet.
func (s *share) of(owner int) int {
	if n := len(s.owners); n == 0 || s.owners[n-1] != owner {
		s.commits, s.owners, s.places = append(s.commits, commit{}), append(s.owners, owner), append(s.places, nil)
	}
	return len(s.owners) - 1
}

func (cm *committer) sendToShards(ctx context.Context, commits []commit) []reply[[]store.Result] {
	replies := make([]reply[[]store.Result], len(commits))
	for i, c := range commits {
		replies[i].value = make([]store.Result, len(c.writes))
	}
	for round := appendRound; round <= lastRound; round++ {
		var runs []*run
		var sent []share
		for shard, share := range splitByShard(commits, replies, round) {
			if len(share.commits) > 0 {
				runs, sent = append(runs, cm.encodeCommits(shard, share.commits, 0)), append(sent, share)
			}
		}
		cm.runCommits(ctx, runs)
		for i, share := range sent {
			share.collect(runs[i], replies)
		}
	}
	return replies
}

// splitByShard returns each shard's share of a round.
func splitByShard(commits []commit, replies []reply[[]store.Result], round round) *[shards]share {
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
		case len(c.appends)+len(c.writes) == 0: // an empty commit is a ping, and goes to every shard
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
