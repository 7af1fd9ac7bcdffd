package embedded

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"
)

func options(files vfs.FS, lock *pebble.Lock, log *slog.Logger) *pebble.Options {
	opts := &pebble.Options{
		FS:     files,
		Lock:   lock,
		Logger: logger{log},
		// Named, so that a newer Pebble does not upgrade the files by itself.
		FormatMajorVersion: pebble.FormatTableFormatV6,
		// Memtables are charged to the cache.
		CacheSize:                   16 << 20,
		MemTableSize:                4 << 20,
		MemTableStopWritesThreshold: 4,
		// Commits must not stall behind a long compaction.
		L0StopWritesThreshold:      1000,
		CompactionConcurrencyRange: func() (int, int) { return 1, 2 },
		MaxOpenFiles:               256,
		// Actions have random keys, so each compaction rewrites all of the level below.
		// Levels that are near in size keep that cheap, here and in LevelMultiplier.
		L0CompactionThreshold: 12,
		LBaseMaxBytes:         16 << 20,
	}
	opts.Experimental.LevelMultiplier = 4
	opts.Experimental.SpanPolicyFunc = logsApart
	// Most claims look up a key that is not there. Large blocks make an index that fits
	// the cache. Lower levels inherit all this.
	opts.Levels[0] = pebble.LevelOptions{FilterPolicy: bloom.FilterPolicy(10), BlockSize: 16 << 10, IndexBlockSize: 256 << 10}
	opts.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone }) // values are sealed
	return opts
}

// logsApart ends a table where the logs end. Logs only grow, so tables that hold
// nothing else move down the levels without being rewritten.
func logsApart(first []byte) (_ pebble.SpanPolicy, end []byte, _ error) {
	if records := recordKey(""); bytes.Compare(first, records) < 0 {
		end = records
	}
	return pebble.SpanPolicy{}, end, nil
}

// makeFolder also syncs the folders that it adds to, or a power cut could take
// the whole store with it.
func makeFolder(files vfs.FS, path string) error {
	parent := files.PathDir(path)
	if _, err := files.Stat(path); !errors.Is(err, fs.ErrNotExist) || parent == path {
		return err
	}
	if err := makeFolder(files, parent); err != nil {
		return err
	}
	if err := files.MkdirAll(path, 0o700); err != nil {
		return err
	}
	dir, err := files.OpenDir(parent)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func lock(path string, files vfs.FS) (*pebble.Lock, error) {
	l, err := pebble.LockDirectory(path, files)
	if _, unwritable := errors.AsType[*fs.PathError](err); err != nil && !unwritable {
		return nil, fmt.Errorf("%w (%w): give each gateway its own folder, or share a Redis", ErrLocked, err)
	}
	return l, err
}

// get returns a copy of a key's value, or nil.
func get(r pebble.Reader, key []byte) ([]byte, error) {
	value, closer, err := r.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	value = slices.Clone(value)
	return value, closer.Close()
}

// scan visits the keys from lower up to but not including upper, until visit
// returns false. Key and value are valid only during the visit.
func scan(r pebble.Reader, lower, upper []byte, reverse bool, visit func(key, value []byte) (bool, error)) (err error) {
	it, err := r.NewIter(&pebble.IterOptions{LowerBound: lower, UpperBound: upper})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, it.Close()) }()
	first, next := it.First, it.Next
	if reverse {
		first, next = it.Last, it.Prev
	}
	for ok := first(); ok; ok = next() {
		value, err := it.ValueAndErr()
		if err != nil {
			return err
		}
		if more, err := visit(it.Key(), value); err != nil || !more {
			return err
		}
	}
	return nil
}

// logger passes Pebble's messages on.
type logger struct{ log *slog.Logger }

func (l logger) Infof(format string, args ...any) {
	l.log.Debug("embedded store", "detail", fmt.Sprintf(format, args...))
}

func (l logger) Errorf(format string, args ...any) {
	l.log.Error("embedded store", "error", fmt.Sprintf(format, args...))
}

// Fatalf must not return: Pebble would go on as if the write were durable.
func (l logger) Fatalf(format string, args ...any) {
	l.Errorf(format, args...)
	panic("embedded store: " + fmt.Sprintf(format, args...))
}
