package store

import (
	"errors"
	"fmt"
)

// MaxNumber is the largest score or position. Redis holds scores as doubles,
// which are exact up to 2^53.
const MaxNumber = 1 << 53

// ErrLimit is returned by Range and Read for a limit below 1.
var ErrLimit = errors.New("the limit must be at least 1")

// Validate reports a position, score or TTL that is out of range. A back end
// calls it before it applies any part of the batch.
func (b Batch) Validate() error {
	for _, a := range b.Appends {
		if a.Position < 0 || a.Position > MaxNumber {
			return fmt.Errorf("position %d is not between 0 and 2^53", a.Position)
		}
	}
	for _, w := range b.Writes {
		if w.TTL < 0 {
			return fmt.Errorf("TTL %v is negative", w.TTL)
		}
		for _, p := range w.Join {
			if p.Score < 0 || p.Score > MaxNumber {
				return fmt.Errorf("score %d is not between 0 and 2^53", p.Score)
			}
		}
	}
	return nil
}
