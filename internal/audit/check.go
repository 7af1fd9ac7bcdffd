package audit

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
)

const maxFaults = 100

// Report is the result of a verification. It passed if Faults is empty.
type Report struct {
	// Records counts the records that a valid signature covers, and Chains the
	// chains that have any.
	Records int `json:"records"`
	Chains  int `json:"chains"`
	// Sealed means that the ends of the chains were checked too: against their
	// heads in the store, or against the signed last line of an export.
	Sealed bool `json:"sealed"`
	// Unsigned counts the lines of a copy that are cut short, or that no signed line follows.
	// A crash leaves such lines, but anyone could have written them, so they prove nothing.
	Unsigned int      `json:"unsigned"`
	Faults   []string `json:"faults"`
	// Period is what a sealed export covers.
	Period
}

// checker follows chains line by line, in the store or in a file.
type checker struct {
	keys   keySet
	report Report
	// number is the current line number in a file. It is zero when checking the store.
	number int
}

// chainState is how far a checker has got in one chain.
type chainState struct {
	seq      uint64
	hash     string
	unsigned int // lines since the last checkpoint
	counted  bool
}

func newChecker(keys []ed25519.PublicKey) checker { return checker{keys: newKeySet(keys)} }

func newChainState() *chainState { return &chainState{hash: strings.Repeat("0", 2*sha256.Size)} }

// skipTo continues the chain at l, without checking the lines before it.
func (t *chainState) skipTo(l line) { t.seq, t.hash, t.unsigned = l.Seq-1, l.Prev, 0 }

func (c *checker) fault(text string) {
	if c.number > 0 {
		text = fmt.Sprintf("line %d: %s", c.number, text)
	}
	switch n := len(c.report.Faults); {
	case n < maxFaults:
		c.report.Faults = append(c.report.Faults, text)
	case n == maxFaults:
		c.report.Faults = append(c.report.Faults, "further faults are not listed")
	}
}

func (c *checker) chainFault(chain string, seq uint64, text string) {
	c.fault(fmt.Sprintf("chain %q seq %d: %s", chain, seq, text))
}

func (c *checker) missing(chain string, from, to uint64) {
	c.chainFault(chain, from, fmt.Sprintf("the records from here to seq %d are missing", to))
}

// follow checks the next line of a chain. After a fault it goes on from that
// line, so that one change is not reported for every line after it.
func (c *checker) follow(t *chainState, l line) {
	switch {
	case l.Seq > t.seq+1:
		c.missing(l.Chain, t.seq+1, l.Seq-1)
		t.skipTo(l)
	case l.Seq <= t.seq:
		c.chainFault(l.Chain, l.Seq, fmt.Sprintf("repeated or out of order, after seq %d", t.seq))
		t.skipTo(l)
	case l.Prev != t.hash:
		c.chainFault(l.Chain, l.Seq, "this record or the one before it was changed")
		t.skipTo(l)
	}
	sum := sha256.Sum256(l.text)
	t.seq, t.hash = l.Seq, hex.EncodeToString(sum[:])
	t.unsigned++
	if l.Sig != "" {
		c.checkpoint(t, l)
	}
}

func (c *checker) checkpoint(t *chainState, l line) {
	covered := t.unsigned
	t.unsigned = 0
	if err := c.keys.verify(l); err != nil {
		c.chainFault(l.Chain, l.Seq, err.Error())
		return
	}
	c.report.Records += covered
	if !t.counted {
		t.counted = true
		c.report.Chains++
	}
}
