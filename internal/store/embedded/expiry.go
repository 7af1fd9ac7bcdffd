package embedded

import "time"

const (
	sweepEvery   = time.Second
	sweepRecords = 256 // in one step; commits get their turn between steps
	sweepLead    = 8   // beyond what is owed, in a step that commits wait for
	sweepBytes   = 8 << 20
	minGarbage   = 1 << 20
)

// sweep deletes some expired records, and says how soon to go on. Each step
// starts where the last one ended, so no tombstone is passed over twice. While commits
// wait, a step only outpaces new records, so that a backlog does not starve calls.
func (s *Store) sweep() (garbage uint64, pause time.Duration) {
	now := s.clock.now()
	reached, count, more := now, 0, true
	garbage, err := s.update(func(g *group) error {
		return scan(s.db, expiryKey(s.swept, ""), expiryKey(now+1, ""), false, func(entry, _ []byte) (bool, error) {
			key := string(entry[9:])
			old, err := getRow(g.batch, key)
			if err != nil {
				return false, err
			}
			if old.expiry != number(entry[1:]) {
				return false, errDamaged
			}
			count++
			yield := count >= s.owed+sweepLead && len(s.queue) > 0
			if more = !yield && count < sweepRecords && g.garbage < sweepBytes; !more {
				reached = old.expiry
			}
			return more, g.replace(key, old, row{})
		})
	})
	if err != nil {
		s.log.Error("cannot delete expired records", "error", err)
		return 0, sweepEvery
	}
	s.swept = reached
	if !more {
		s.owed = max(s.owed-count, 0)
		return garbage, 0
	}
	s.owed = 0
	return garbage, sweepEvery
}

// reclaim compacts the database once about half of it has been deleted. Pebble
// compacts as it is written to, so a quiet store would keep the space.
func (s *Store) reclaim() {
	var garbage uint64
	check := time.NewTicker(sweepEvery)
	defer check.Stop()
	for {
		select {
		case size := <-s.garbage:
			garbage += size
		case <-check.C:
			if garbage >= minGarbage && s.compactIfHalf(garbage) {
				garbage = 0
			}
		case <-s.life.Done():
			return
		}
	}
}

func (s *Store) compactIfHalf(garbage uint64) bool {
	first, last := []byte{0}, []byte{0xff}
	size, err := s.db.EstimateDiskUsage(first, last)
	if err == nil && garbage < size/2 {
		return false
	}
	if err == nil {
		err = s.db.Compact(s.life, first, last, true)
	}
	if err != nil && s.life.Err() == nil {
		s.log.Error("cannot reclaim the space of deleted records", "error", err)
	}
	return true
}
