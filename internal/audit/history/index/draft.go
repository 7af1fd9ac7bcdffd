package index

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/toolgw/toolgw/internal/store"
)

// draftLife is how long a gateway has to write a segment. After that it is taken to have died.
const draftLife = 2 * time.Minute

var errAbandoned = errors.New("a part of the search index was given up while it was being written")

// draft is a segment that is being written. Its counts are upper bounds.
type draft struct {
	segment
	// Inputs are the segments that it will replace. No other gateway merges them meanwhile.
	Inputs []segmentID `json:"inputs,omitempty"`

	ttl time.Duration
}

// begin lists a new draft.
//
// Its records outlive the retention, and Tidy deletes them before they expire. The TTL frees them if the
// store loses the manifest.
func (x *Stored) begin(m *manifest, postings int, inputs []segmentID) draft {
	d := draft{Inputs: inputs, segment: segment{
		ID: segmentID(rand.Uint64() | 1), Made: x.records.now(), Postings: postings, Leaves: mostLeaves(postings),
	}}
	if x.retention > 0 && postings > 0 {
		d.ttl, d.Renew = x.retention+store.StepMargin, d.Made+micros(x.retention+store.StepMargin/2)
	}
	m.Drafts = append(m.Drafts, d)
	return d
}

// complete writes a draft, and calls publish to put it into the manifest. If either fails, it gives the draft up.
func (x *Stored) complete(ctx context.Context, d draft, write func() (segment, error), publish func(*manifest, segment) error) error {
	written, err := write()
	if err == nil {
		err = x.update(ctx, func(m *manifest) error {
			if !m.removeDraft(d.ID) {
				return errAbandoned
			}
			return publish(m, written)
		})
	}
	if err == nil {
		return nil
	}
	// If this fails too, Tidy gives the draft up later.
	_ = x.swap(ctx, func(m *manifest) error {
		if m.lists(d.ID) { // only the reply was lost
			return errUnchanged
		}
		// Even if Tidy has deleted the draft already, some records may have been written after that.
		m.removeDraft(d.ID)
		m.Garbage = append(m.Garbage, d.segment)
		return nil
	})
	return err
}

func (m *manifest) removeDraft(id segmentID) bool {
	before := len(m.Drafts)
	m.Drafts = slices.DeleteFunc(m.Drafts, func(d draft) bool { return d.ID == id })
	return len(m.Drafts) < before
}

// abandon moves some drafts to the garbage.
func (m *manifest) abandon(which func(draft) bool) {
	for _, d := range slices.Clone(m.Drafts) {
		if which(d) {
			m.removeDraft(d.ID)
			m.Garbage = append(m.Garbage, d.segment)
		}
	}
}

// claimed reports whether a draft is going to replace a segment.
func (m *manifest) claimed(id segmentID) bool {
	return slices.ContainsFunc(m.Drafts, func(d draft) bool { return slices.Contains(d.Inputs, id) })
}
