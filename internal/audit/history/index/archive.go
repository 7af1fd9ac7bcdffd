package index

import (
	"context"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/internal/store"
)

// maxRecentMarks is how many marks the manifest holds before they are moved to the archive. Every process
// has a chain of its own, so there can be thousands, of which few still grow.
const maxRecentMarks = 128

type loadedArchive struct {
	id    segmentID
	marks map[string]store.Position
}

// archived returns the marks in the archive. The caller must not change them.
func (x *Stored) archived(ctx context.Context, m *manifest) (map[string]store.Position, error) {
	if m.Archive.ID == 0 {
		return nil, nil
	}
	if last := x.archive.Load(); last != nil && last.id == m.Archive.ID {
		return last.marks, nil
	}
	values, err := x.records.get(ctx, []address{{segment: &m.Archive, level: headLevel}})
	if err != nil {
		return nil, err
	}
	loaded := &loadedArchive{id: m.Archive.ID}
	if err := json.Unmarshal(values[0], &loaded.marks); err != nil {
		return nil, err
	}
	x.archive.Store(loaded)
	return loaded.marks, nil
}

// archiveDue reports whether the archive should be written anew. Expired marks wait for a while, so that it
// is not written for each of them.
func (x *Stored) archiveDue(m *manifest, expired store.Position) bool {
	if slices.ContainsFunc(m.Drafts, func(d draft) bool { return d.Postings == 0 }) {
		return false
	}
	return len(m.Marks) > maxRecentMarks || m.Archive.ID != 0 && m.Archive.Oldest < expired-x.periodLength()
}

// archiveMarks moves the manifest's marks to a new archive if that is due, and leaves out those that have expired.
func (x *Stored) archiveMarks(ctx context.Context, expired store.Position) error {
	var d draft
	var marks map[string]store.Position
	err := x.update(ctx, func(m *manifest) (err error) {
		if d = (draft{}); !x.archiveDue(m, expired) {
			return errUnchanged
		}
		d = x.begin(m, 0, nil)
		marks, err = x.allMarks(ctx, m)
		return err
	})
	if err != nil || d.ID == 0 {
		return err
	}
	maps.DeleteFunc(marks, func(_ string, mark store.Position) bool { return mark < expired })

	return x.complete(ctx, d, func() (segment, error) {
		if len(marks) == 0 {
			return segment{}, nil
		}
		s, positions := d.segment, slices.Collect(maps.Values(marks))
		s.Oldest, s.Newest = slices.Min(positions), slices.Max(positions)
		value, err := json.Marshal(marks)
		if err == nil {
			_, err = x.records.commit(ctx, x.records.put(address{segment: &s, level: headLevel}, value, d.ttl))
		}
		return s, err
	}, func(m *manifest, written segment) error {
		m.setArchive(written)
		maps.DeleteFunc(m.Marks, func(chain string, mark store.Position) bool { return marks[chain] == mark })
		return nil
	})
}

// allMarks returns the marks of the manifest and of its archive.
func (x *Stored) allMarks(ctx context.Context, m *manifest) (map[string]store.Position, error) {
	archived, err := x.archived(ctx, m)
	if err != nil {
		return nil, err
	}
	marks := make(map[string]store.Position, len(archived)+len(m.Marks))
	for chain, mark := range archived {
		marks[chain] = min(mark, m.Archive.Newest)
	}
	maps.Copy(marks, m.Marks)
	return marks, nil
}
