package index

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/toolgw/toolgw/internal/store"
)

const (
	// periods is how many periods the retention is cut into. A segment is freed whole, so it is merged only
	// with others that end in the same period.
	periods = 8
	// quietTime is how long a past period must have had no new segment before its segments are made one.
	quietTime = 10 * time.Minute

	// A merge has at most maxInputs segments and maxMerge postings, which take about a second.
	maxInputs = 64
	maxMerge  = 4 << 20
	// growth is how many times larger a merge's result must be than its largest input, so that a posting is
	// written only a few times. Segments below smallSegment postings are cheap enough to merge in any case.
	growth       = 3
	smallSegment = 2048
	// A merge needs room for its result before its inputs are freed. So beyond modestMerge postings, all
	// that are under way may copy only one part in indexShare of the index.
	modestMerge = 256 << 10
	indexShare  = 4
)

// periodLength returns zero if there is only one period.
func (x *Stored) periodLength() store.Position { return micros(x.retention) / periods }

// plan returns the segments to merge next, if any.
func (x *Stored) plan(m *manifest) []segment {
	now, most := x.records.now(), mergeLimit(m, x.records.store.Spare())
	period := func(p store.Position) store.Position {
		if length := x.periodLength(); length > 0 {
			return p / length
		}
		return 0
	}
	byPeriod := map[store.Position][]segment{}
	for _, s := range m.Segments {
		switch {
		case m.claimed(s.ID):
		case s.Renew != 0 && s.Renew < now && x.records.store.Spare() == store.Plenty:
			return []segment{s}
		default:
			byPeriod[period(s.Newest)] = append(byPeriod[period(s.Newest)], s)
		}
	}
	var best []segment
	for _, p := range slices.Sorted(maps.Keys(byPeriod)) {
		busy := p >= period(now) || slices.ContainsFunc(byPeriod[p], func(s segment) bool { return now < s.Made+micros(quietTime) })
		if inputs := smallest(byPeriod[p], most, busy); len(inputs) > len(best) {
			best = inputs
		}
	}
	return best
}

// mergeLimit returns the most postings that a new merge may have.
func mergeLimit(m *manifest, spare int64) int {
	underWay := 0
	for _, d := range m.Drafts {
		underWay += d.Postings
	}
	most := min(maxMerge, max(modestMerge, postingsOf(m.Segments)/indexShare-underWay))
	return int(min(int64(most), spare/maxEntryBytes))
}

// smallest returns as many of a period's smallest segments as are worth merging. busy says that more will come.
func smallest(segments []segment, most int, busy bool) (inputs []segment) {
	slices.SortStableFunc(segments, func(a, b segment) int { return cmp.Compare(a.Postings, b.Postings) })
	sum := 0
	for i, s := range segments[:min(len(segments), maxInputs)] {
		if sum += s.Postings; sum > most {
			break
		}
		if i > 0 && (!busy || sum >= growth*s.Postings || i+1 >= growth && s.Postings < smallSegment) {
			inputs = segments[:i+1]
		}
	}
	return inputs
}

func postingsOf(segments []segment) (sum int) {
	for _, s := range segments {
		sum += s.Postings
	}
	return sum
}
