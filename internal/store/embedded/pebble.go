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
		// The format is fixed, so that a newer Pebble does not upgrade the files by itself.
		FormatMajorVersion: pebble.FormatTableFormatV6,
		// Memtables count towards the size of the cache.
		CacheSize:                   16 << 20,
		MemTableSize:                4 << 20,
		MemTableStopWritesThreshold: 4,
		// Commits must not stall behind a long compaction.
		L0StopWritesThreshold:      1000,
		CompactionConcurrencyRange: func() (int, int) { return 1, 2 },
		MaxOpenFiles:               256,
		// Actions have random keys, so each compaction rewrites all of the level below. That
		// is cheaper if neighbouring levels are close in size, which these two settings and
		// LevelMultiplier arrange.
		L0CompactionThreshold: 12,
		LBaseMaxBytes:         16 << 20,
	}
	opts.Experimental.LevelMultiplier = 4
	opts.Experimental.SpanPolicyFunc = splitAfterLogs
	// Most claims look up a key that does not exist, which a Bloom filter answers quickly.
	// Large blocks keep the block index small enough for the cache. The lower levels inherit
	// these options.
	opts.Levels[0] = pebble.LevelOptions{FilterPolicy: bloom.FilterPolicy(10), BlockSize: 16 << 10, IndexBlockSize: 256 << 10}
	opts.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone }) // values are encrypted, so they do not compress
	return opts
}

// splitAfterLogs makes Pebble end a table at the boundary between log entries and records.
// Logs are only appended to, so a table without records can move down the levels without being
// rewritten.
func splitAfterLogs(first []byte) (_ pebble.SpanPolicy, end []byte, _ error) {
	if records := recordKey(""); bytes.Compare(first, records) < 0 {
		end = records
	}
	return pebble.SpanPolicy{}, end, nil
}

// makeFolder creates a folder and its missing parents. It syncs each folder that it adds to,
// because a power cut could otherwise lose the whole store.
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
	return syncFolder(files, parent)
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
