package embedded

import (
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/toolgw/toolgw/internal/store"
)

// Pebble cannot tell a log or manifest that was cut short from one that a crash interrupted, nor
// an older copy of its folder from the right one. So two files beside that folder say what it
// should hold.
const (
	// witnessName is the file with the store's progress: two times (8 bytes each) and their CRC-32.
	witnessName = "last-write"
	witnessSize = 20
	// lostName is the file that exists while a loss has not been accepted. Its content is not read.
	lostName = "lost"
)

// progress is how far a store has come, as values of clockKey. It is zero while the store is
// being created.
type progress struct {
	committed int64
	// flushed is the value in Pebble's tables, which leaves out what is only in its log.
	flushed int64
}

// readWitness reports false if the file is missing or torn, as it is for a store from before
// there was such a file, and may be after a power cut.
func readWitness(files vfs.FS, dir string) (_ progress, found bool, _ error) {
	f, err := files.Open(files.PathJoin(dir, witnessName))
	if errors.Is(err, fs.ErrNotExist) {
		return progress{}, false, nil
	}
	if err != nil {
		return progress{}, false, err
	}
	defer f.Close()
	var b [witnessSize]byte
	if n, _ := f.ReadAt(b[:], 0); n < witnessSize || crc32.ChecksumIEEE(b[:16]) != binary.BigEndian.Uint32(b[16:]) {
		return progress{}, false, nil
	}
	return progress{committed: number(b[:]), flushed: number(b[8:])}, true, nil
}

// readProgress returns how far a database has come. It is at least 1, even before any commit.
func readProgress(db *pebble.DB) (progress, error) {
	committed, err := readClock(db, false)
	if err != nil {
		return progress{}, err
	}
	flushed, err := readClock(db, true)
	return progress{committed: max(committed, 1), flushed: flushed}, err
}

func readClock(db *pebble.DB, onlyTables bool) (int64, error) {
	it, err := db.NewIter(&pebble.IterOptions{LowerBound: clockKey, UpperBound: []byte{clockKey[0] + 1}, OnlyReadGuaranteedDurable: onlyTables})
	if err != nil {
		return 0, err
	}
	var clock int64
	if it.First() && len(it.Value()) == 8 {
		clock = number(it.Value())
	}
	return clock, it.Close()
}

// witness keeps the file witnessName. It writes only what is durable already, so the file may be
// behind the store but never ahead of it, and a commit need not wait for its fsync.
type witness struct {
	file vfs.File
	last progress
	// flushed is set by Pebble when it has moved data from its log into tables.
	flushed atomic.Bool
}

// save writes the file and waits until it is durable.
func (w *witness) save(p progress) error {
	if err := w.write(p); err != nil {
		return err
	}
	return w.file.Sync()
}

func (w *witness) write(p progress) error {
	w.last = p
	b := appendNumber(appendNumber(make([]byte, 0, witnessSize), p.committed), p.flushed)
	_, err := w.file.WriteAt(binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b)), 0)
	return err
}

// noteCommit ignores errors. The commit is durable, and the file is merely left behind.
func (w *witness) noteCommit(db *pebble.DB, clock int64) {
	p := progress{committed: clock, flushed: w.last.flushed}
	if w.flushed.Swap(false) {
		flushed, _ := readClock(db, true)
		p.flushed = max(p.flushed, flushed)
	}
	_ = w.write(p)
}

// catchUp saves the database's present progress.
func (w *witness) catchUp(db *pebble.DB) error {
	p, err := readProgress(db)
	if err != nil {
		return err
	}
	return w.save(p)
}

func syncFolder(files vfs.FS, path string) error {
	dir, err := files.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// readLoss returns the folder's loss, if it has one that was not accepted.
func readLoss(files vfs.FS, dir string) (store.Loss, error) {
	info, err := files.Stat(files.PathJoin(dir, lostName))
	if errors.Is(err, fs.ErrNotExist) {
		return store.Loss{}, nil
	}
	if err != nil {
		return store.Loss{}, err
	}
	return store.Loss{Found: info.ModTime(), Open: true, Signs: 1}, nil
}

// Loss implements store.Store. A loss can be found only when the store is opened.
func (s *Store) Loss() store.Loss { return *s.loss.Load() }

// Settle implements store.Store. There is never anything to wait for.
func (s *Store) Settle(context.Context) error { return nil }

// Accept implements store.Store.
func (s *Store) Accept(_ context.Context, loss store.Loss) error {
	if !loss.Open {
		return nil
	}
	if err := s.disk.Remove(s.disk.PathJoin(s.dir, lostName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := syncFolder(s.disk, s.dir); err != nil {
		return err
	}
	loss.Open = false
	s.loss.Store(&loss)
	return nil
}
