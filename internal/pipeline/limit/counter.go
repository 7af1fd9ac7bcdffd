package limit

import (
	"crypto/sha256"
	"slices"
	"time"
)

const (
	// slots is how many parts a window is divided into: a minute each for a window of an hour.
	// A charge counts until one whole window after the end of its slot, so no stretch of that
	// length ever holds more than max.
	slots = 60
	// maxOpen bounds a counter's open charges. Beyond it the oldest can no longer be refunded.
	maxOpen = 1 << 14
	idSize  = 6
)

// chargeID stands for the holder of a charge.
type chargeID [idSize]byte

func idOf(holder string) chargeID {
	sum := sha256.Sum256([]byte(holder))
	return chargeID(sum[:idSize])
}

func idsOf(holders ...string) []chargeID {
	ids := make([]chargeID, len(holders))
	for i, holder := range holders {
		ids[i] = idOf(holder)
	}
	return ids
}

// counter is a sliding window, as the store keeps it.
type counter struct {
	Spent []spent `json:"spent"` // oldest first
}

type spent struct {
	Slot   int64 `json:"slot"` // when the slot ends, in microseconds
	Amount int64 `json:"amount"`
	// Open holds, end to end, the ids of the charges that can still be refunded: those of running
	// calls and of unknown actions. A refund removes the id, which is why it happens only once.
	Open []byte `json:"open,omitempty"`
}

// change is a charge or a refund.
type change struct {
	Charge
	refund bool
	// replaces names the open charge that is refunded, or that a charge takes over if it is there.
	replaces []chargeID
	// id and max are set for a charge.
	id   chargeID
	max  int64
	done chan error

	// A charge that does not fit is told what is left, and when it would fit.
	left int64
	wait time.Duration
}

func (c *counter) expire(now, window int64) {
	c.Spent = slices.DeleteFunc(c.Spent, func(s spent) bool { return s.Slot+window <= now })
}

func (c *counter) change(ch *change, now int64) {
	ch.left, ch.wait = 0, 0
	s, at := c.find(ch.replaces)
	switch {
	case ch.refund && ch.Slot != 0:
		c.refundBySlot(ch, s != nil)
	case ch.refund && s != nil:
		s.Amount, s.Open = max(s.Amount-ch.Amount, 0), slices.Delete(s.Open, at, at+idSize)
	case ch.refund:
	case s != nil:
		copy(s.Open[at:], ch.id[:])
	default:
		c.charge(ch, now)
	}
}

// find returns the slot that holds one of ids, and where in its Open. It returns nil if none does.
func (c *counter) find(ids []chargeID) (_ *spent, at int) {
	for _, id := range ids {
		for i, s := range c.Spent {
			for at := 0; at+idSize <= len(s.Open); at += idSize {
				if chargeID(s.Open[at:]) == id {
					return &c.Spent[i], at
				}
			}
		}
	}
	return nil, 0
}

// refundBySlot refunds a charge that was stored with no holder. Here the id is added by the refund,
// and shows that it has been made.
func (c *counter) refundBySlot(ch *change, refunded bool) {
	if i := slices.IndexFunc(c.Spent, func(s spent) bool { return s.Slot == ch.Slot }); i >= 0 && !refunded {
		s := &c.Spent[i]
		s.Amount, s.Open = max(s.Amount-ch.Amount, 0), append(s.Open, ch.replaces[0][:]...)
	}
}

func (c *counter) charge(ch *change, now int64) {
	left := ch.max
	for _, s := range c.Spent {
		left -= s.Amount
	}
	ch.left = max(left, 0)
	for _, s := range c.Spent {
		if left >= ch.Amount {
			break
		}
		left, ch.wait = left+s.Amount, time.Duration(s.Slot+ch.Window-now)*time.Microsecond
	}
	if ch.wait > 0 {
		return
	}
	width := max(ch.Window/slots, 1)
	if slot := (now/width + 1) * width; len(c.Spent) == 0 || c.Spent[len(c.Spent)-1].Slot < slot {
		c.Spent = append(c.Spent, spent{Slot: slot})
	}
	last := &c.Spent[len(c.Spent)-1]
	last.Amount, last.Open = last.Amount+ch.Amount, append(last.Open, ch.id[:]...)
}

// close forgets the ids of the kept charges, and then the oldest of the others beyond maxOpen.
func (c *counter) close(kept []chargeID) {
	closed := make(map[chargeID]bool, len(kept))
	for _, id := range kept {
		closed[id] = true
	}
	room := maxOpen * idSize
	for i, s := range slices.Backward(c.Spent) {
		open := s.Open[:0]
		for at := 0; at+idSize <= len(s.Open); at += idSize {
			if id := chargeID(s.Open[at:]); !closed[id] {
				open = append(open, id[:]...)
			}
		}
		c.Spent[i].Open = open[max(len(open)-room, 0):]
		room -= len(c.Spent[i].Open)
	}
}
