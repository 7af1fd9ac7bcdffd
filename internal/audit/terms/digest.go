package terms

import (
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/audit/history/index"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// DigestSize is the size of a Digest. It is larger than a term, because a value that was cut from its record
// can be checked only by its digest. Among ten billion values, the chance of a false match is about 1 in 10^19.
const DigestSize = 12

// MaxCut is how many different values are indexed of what was cut from one record.
const MaxCut = 1 << 16

// Digest stands for a value and its kind. Without the secret it says nothing of them.
type Digest [DigestSize]byte

// Term returns what the index knows the value by.
func (d Digest) Term() index.Term { return index.Term(binary.BigEndian.Uint64(d[:])) }

// Hasher makes digests. It is not safe for concurrent use.
type Hasher struct {
	mac     hash.Hash
	scratch [max(1+MaxValue, sha256.Size)]byte
}

// NewHasher returns a Hasher whose digests are the same on all gateways of a store.
func NewHasher(k *keyring.Keyring) *Hasher { return &Hasher{mac: k.NewMAC("audit terms")} }

// Digest returns the digest of a value.
func (h *Hasher) Digest(kind Kind, text []byte) Digest {
	h.mac.Reset()
	h.mac.Write(append(append(h.scratch[:0], byte(kind)), text...))
	return Digest(h.mac.Sum(h.scratch[:0]))
}

// Cut returns the digests of the values in whole that an encoded record lacks. If there are more than MaxCut,
// the digest of Gap stands for the rest.
func (h *Hasher) Cut(line []byte, whole []jsontext.Value) (digests []Digest) {
	var reader Reader
	seen := map[string]bool{}
	reader.Line(line, func(kind Kind, text []byte) {
		if kind == Content {
			seen[string(text)] = true
		}
	})
	for _, payload := range whole {
		reader.Payload(payload, func(_ Kind, text []byte) {
			switch {
			case len(digests) > MaxCut || seen[string(text)]:
			case len(digests) == MaxCut:
				digests = append(digests, h.Digest(Gap, nil))
			default:
				seen[string(text)], digests = true, append(digests, h.Digest(Content, text))
			}
		})
	}
	return slices.Clip(digests)
}

// Collector gathers the postings of a chain's batches, which must come in order. Most values come again and
// again, so it hashes each only once. It is not safe for concurrent use.
type Collector struct {
	Postings []index.Posting

	hasher *Hasher
	reader Reader
	// latest holds the last posting of each value, by its kind and text.
	latest map[string]*index.Posting
	key    []byte
}

// NewCollector returns a Collector that has no postings.
func NewCollector(k *keyring.Keyring) *Collector {
	return &Collector{hasher: NewHasher(k), latest: map[string]*index.Posting{}}
}

// AddLine adds the values of an encoded record in the batch at a position.
func (c *Collector) AddLine(at store.Position, line []byte) {
	c.reader.Line(line, func(kind Kind, text []byte) {
		if kind == Path {
			return
		}
		c.key = append(append(c.key[:0], byte(kind)), text...)
		latest := c.latest[string(c.key)]
		if latest == nil {
			latest = &index.Posting{Term: c.hasher.Digest(kind, text).Term()}
			c.latest[string(c.key)] = latest
		}
		if latest.Position != at {
			latest.Position = at
			c.Postings = append(c.Postings, *latest)
		}
	})
}

// AddGap notes that the batch at a position has values which are not indexed.
func (c *Collector) AddGap(at store.Position) { c.AddDigests(at, []Digest{c.hasher.Digest(Gap, nil)}) }

// AddDigests adds what Cut gave for a record in the batch at a position.
func (c *Collector) AddDigests(at store.Position, digests []Digest) {
	for _, d := range digests {
		c.Postings = append(c.Postings, index.Posting{Term: d.Term(), Position: at})
	}
}
