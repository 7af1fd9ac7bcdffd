package audit

import (
	"bytes"
	"context"
	"errors"
	"strings"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// ChainLogs presents the chains as logs of the store, to the code that moves those to PostgreSQL.
type ChainLogs struct{ chains chains }

// NewChainLogs returns the chains of all processes that share a store.
func NewChainLogs(s store.Store, k *keyring.Keyring) ChainLogs {
	return ChainLogs{newChains(s, k)}
}

// OwnLog returns the name of the log that holds this process's chain.
func (l *Log) OwnLog() string { return logName(l.writer.chain) }

// Ends returns the position of the last entry of each chain, by the name of its log.
func (c ChainLogs) Ends(ctx context.Context) (map[string]store.Position, error) {
	heads, err := c.chains.heads(ctx)
	if err != nil {
		return nil, err
	}
	ends := make(map[string]store.Position, len(heads))
	for chain, h := range heads {
		switch {
		case h == nil:
			last, err := c.chains.lastEntry(ctx, chain, 0)
			if err != nil && !errors.Is(err, store.ErrHistoryAway) {
				return nil, err
			}
			ends[logName(chain)] = last.Position
		case h.Seq > 0: // a new chain's head has a position before the entry is stored
			ends[logName(chain)] = h.Position
		}
	}
	return ends, nil
}

// CountFrom returns how many records a chain has from one of its entries on.
func (c ChainLogs) CountFrom(ctx context.Context, log string, from store.Entry) (int64, error) {
	chain := strings.TrimPrefix(log, LogPrefix)
	h, _, err := c.chains.loadHead(ctx, chain)
	first, last := c.chains.seqs(chain, from)
	if err != nil || first == 0 {
		return 0, err
	}
	return int64(max(h.Seq, last) - first + 1), nil
}

// Relist gives a head and a listing to each chain whose log reaches further than the store knows. It has to take
// the ends of such a chain as it finds them, so Verify then checks only what lies between.
func (c ChainLogs) Relist(ctx context.Context, ends map[string]store.Position) error {
	known, err := c.Ends(ctx)
	if err != nil {
		return err
	}
	for log, end := range ends {
		if known[log] >= end {
			continue
		}
		if err := c.relist(ctx, strings.TrimPrefix(log, LogPrefix), end); err != nil {
			return err
		}
	}
	return nil
}

func (c ChainLogs) relist(ctx context.Context, chain string, end store.Position) error {
	cs := c.chains
	old, token, err := cs.loadHead(ctx, chain)
	if err != nil {
		return err
	}
	last, err := cs.store.Entries(ctx, logName(chain), end)
	if err != nil {
		return err
	}
	start, err := cs.store.Read(ctx, logName(chain), store.Span{Limit: 1})
	if err != nil || len(start) == 0 { // retention may have removed the chain just now
		return err
	}
	if _, seq := cs.seqs(chain, last[0]); old.Position < end && seq > 0 {
		// If the chain's process is still running, its next commit conflicts, and it writes its own head again.
		value := keyring.SealValue(cs.keys, headKey(chain), head{Seq: seq, Position: end})
		if _, err := store.Swap(ctx, cs.store, store.Write{Key: headKey(chain), If: token, Token: store.NewToken(), Value: value}); err != nil {
			return err
		}
	}
	first, _ := cs.seqs(chain, start[0])
	return cs.updateRegistry(ctx, func(r *registry) bool {
		if _, listed := r.Chains[chain]; listed {
			return false
		}
		r.Chains[chain] = listing{First: max(first, 1)}
		if first > 1 {
			r.Horizon = max(r.Horizon, min(start[0].Position, cs.now()))
		}
		return true
	})
}

// seqs returns the seq of an entry's first and last line, or zeros if the entry cannot be decrypted.
func (cs chains) seqs(chain string, e store.Entry) (first, last uint64) {
	lines, _ := cs.open(chain, e)
	for text := range linesBackward(lines) {
		l, _ := parseLine(text)
		if count := uint64(bytes.Count(lines, []byte{'\n'})); l.Seq >= count {
			return l.Seq - count + 1, l.Seq
		}
		break
	}
	return 0, 0
}
