package audit

import (
	"context"
	"crypto/sha256"
	"sync/atomic"

	"github.com/klauspost/compress/zstd"

	"github.com/toolgw/toolgw/internal/audit/terms"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// writer extends this process's chain. Only the goroutine of Run uses it, except that others
// may use chain, latest and stored.
type writer struct {
	log        *Log
	chain      string
	signer     signer
	compressor *zstd.Encoder
	// latest is the position of the last batch stored, or zero.
	latest atomic.Int64
	// stored is woken after each batch.
	stored signal

	head  head
	hash  digest      // of the last line
	token store.Token // of the head; Absent until the chain is registered
	// unlisted is set when a commit finds that the head is gone. It is cleared once the chain
	// has been registered again.
	unlisted bool
}

// batch is one commit. Its lines and position are fixed, so it is safe to send again after an
// error.
type batch struct {
	store.Batch // the items' own writes come first, and the head last
	lines       []byte
	head        head
	hash        digest
}

func newWriter(l *Log) *writer {
	return &writer{log: l, chain: newID(), signer: newSigner(l.keys.Signer()), compressor: newCompressor(), stored: make(signal, 1)}
}

func (w *writer) prepare(items []*item) *batch {
	now := w.log.store.Now()
	position := max(store.PositionAt(now), w.head.Position+1)
	b := &batch{head: head{Seq: w.head.Seq + uint64(len(items)), Position: position, Lag: w.longestLag(items, position)}}
	b.lines, b.hash = w.link(items)
	packed := contents{lines: b.lines, cut: cutOf(items)}.pack(w.compressor)
	b.Appends = []store.Append{{
		Log: logName(w.chain), Position: position, Data: w.log.keys.Seal(entryPlace(w.chain, position), packed),
	}}

	b.Writes = make([]store.Write, 0, 2*len(items)+1)
	for _, it := range items {
		b.Appends, b.Writes = append(b.Appends, it.appends...), append(b.Writes, it.with...)
	}
	token, pointer := store.NewToken(), encodePointer(w.chain, position)
	for _, it := range items {
		if it.pointer == "" {
			continue
		}
		write := store.Write{Key: it.pointer, Blind: true, Token: token, Value: pointer, TTL: w.log.retention}
		if it.subject != "" {
			write.Join = []store.Place{{Index: w.log.chains.subjectIndex(it.subject), Score: int64(position)}}
		}
		b.Writes = append(b.Writes, write)
	}
	b.Writes = append(b.Writes, w.headWrite(b.head))
	return b
}

// cutOf returns the contents.cut of a batch.
func cutOf(items []*item) map[int][]terms.Digest {
	cut := map[int][]terms.Digest{}
	for i, it := range items {
		if len(it.cut) > 0 {
			cut[len(items)-1-i] = it.cut
		}
	}
	return cut
}

// link turns the items into lines that continue the chain, and signs the last one. It also
// returns the hash of that line.
func (w *writer) link(items []*item) ([]byte, digest) {
	size := sigSize
	for _, it := range items {
		size += len(it.body) + linkSize
	}
	lines, hash := make([]byte, 0, size), w.hash
	for i, it := range items {
		start := len(lines)
		lines = appendLinked(lines, it.body, w.chain, w.head.Seq+uint64(i)+1, hash)
		if i == len(items)-1 {
			lines = w.signer.appendSig(lines, start)
		}
		lines = append(lines, '}', '\n')
		hash = sha256.Sum256(lines[start : len(lines)-1])
	}
	return lines, hash
}

func (w *writer) headWrite(h head) store.Write {
	key := headKey(w.chain)
	return store.Write{Key: key, Token: store.NewToken(), Value: keyring.SealValue(w.log.keys, key, h)}
}

// commit stores a batch. After an error it must be given the same batch again.
func (w *writer) commit(ctx context.Context, b *batch) ([]store.Result, error) {
	if w.token == store.Absent {
		empty := head{Position: b.head.Position}
		write := w.headWrite(empty)
		if err := w.register(ctx, empty, write); err != nil {
			return nil, err
		}
		w.token = write.Token
	}
	// The head is written with compare-and-swap. A conflict then shows, without an extra round
	// trip, that retention has removed the chain or the store has lost it.
	last := len(b.Writes) - 1
	b.Writes[last].If = w.token
	results, err := w.log.store.Commit(ctx, b.Batch)
	if err != nil {
		return nil, err
	}
	w.unlisted = w.unlisted || !results[last].Applied
	if w.unlisted {
		if err := w.register(ctx, b.head, b.Writes[last]); err != nil {
			return nil, err
		}
	}
	w.head, w.hash, w.token, w.unlisted = b.head, b.hash, b.Writes[last].Token, false
	w.latest.Store(int64(b.head.Position))
	w.stored.wake()
	return results, nil
}

// register adds the chain to the registry. It writes the head first, so that a listed chain
// always has one.
func (w *writer) register(ctx context.Context, h head, write store.Write) error {
	write.Blind = true
	if _, err := store.Swap(ctx, w.log.store, write); err != nil {
		return err
	}
	return w.log.chains.updateRegistry(ctx, func(r *registry) bool {
		entry, listed := r.Chains[w.chain]
		switch {
		case listed:
			r.Chains[w.chain] = entry.withHead(h)
		case h.Position < r.Horizon: // the batch waited so long that it has expired too
			r.Chains[w.chain] = listing{First: h.Seq + 1, Expired: true}
		case w.head.Seq == 0 || w.head.Position < r.Horizon:
			r.Chains[w.chain] = listing{First: w.head.Seq + 1}
		default:
			r.relist(w.chain, w.log.chains.now())
		}
		return true // save even if nothing changed, so that a concurrent removal conflicts
	})
}
