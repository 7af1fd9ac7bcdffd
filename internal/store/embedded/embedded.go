// Package embedded is the store of a single gateway: a Pebble database in a
// folder.
//
// One goroutine, the writer, makes every change. It gathers the commits that are waiting into
// a group, which shares one fsync. Pebble shows a batch to readers before it is synced, so
// reads use a snapshot that is taken only after the fsync.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/toolgw/toolgw/internal/store"
)

// ErrLocked means that the folder is already open.
var ErrLocked = errors.New("in use by another gateway")

var errClosed = errors.New("the store is closed")

// Store is a store.Store in a folder.
type Store struct {
	clock

	dir     string
	db      *pebble.DB
	lock    *pebble.Lock
	disk    *disk
	log     *slog.Logger
	views   views
	signals signals
	loss    atomic.Pointer[store.Loss]

	queue   chan *request
	garbage chan uint64 // sizes of what was deleted, from the writer to reclaim

	// Only the writer uses these.
	witness   witness
	swept     int64                     // every record that expired before this time is deleted
	sweepDebt int                       // records given a TTL, minus those deleted, since the sweep last caught up
	ends      map[string]store.Position // cached last positions of logs, which save a search of every Pebble level

	life     context.Context // ends when Close is called
	stop     context.CancelFunc
	closed   chan struct{}
	closeErr error
}

var _ store.Store = (*Store)(nil)

// Open opens the store in dir, and creates it if it does not exist. It fails with ErrDamaged,
// and changes nothing, if the store is not whole. Its files are dir/store, dir/last-write and
// dir/lost, and the caller may use the rest of dir. If log is nil, nothing is logged.
func Open(dir string, log *slog.Logger) (*Store, error) {
	return open(dir, log, vfs.Default)
}

func newStore(dir string, log *slog.Logger, fs vfs.FS) *Store {
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	s := &Store{
		dir:     dir,
		disk:    newDisk(fs, log),
		log:     log,
		queue:   make(chan *request, maxQueue),
		garbage: make(chan uint64),
		ends:    map[string]store.Position{},
		closed:  make(chan struct{}),
	}
	s.life, s.stop = context.WithCancel(context.Background())
	return s
}

func open(dir string, log *slog.Logger, fs vfs.FS) (*Store, error) {
	s := newStore(dir, log, fs)
	// Opening writes to the disk, so it blocks while the disk is full. It runs in a goroutine
	// so that open can return an error instead of waiting.
	full := s.disk.full()
	opened := make(chan error, 1)
	go func() {
		err := s.load()
		opened <- err
		if err == nil {
			s.run()
		}
	}()
	var err error
	select {
	case err = <-opened:
	case <-full.Done():
		err = context.Cause(full)
	}
	if err != nil {
		s.stop()
		return nil, fmt.Errorf("store folder %s: %w", dir, err)
	}
	return s, nil
}

func (s *Store) load() (err error) {
	path := filepath.Join(s.dir, "store")
	if err := makeFolder(s.disk, path); err != nil {
		return err
	}
	s.lock, err = lock(path, s.disk)
	if err != nil {
		return err
	}
	if err := s.prepare(path); err != nil {
		return errors.Join(err, s.lock.Close())
	}
	opts := options(s.disk, s.lock, s.log)
	opts.EventListener = &pebble.EventListener{FlushEnd: func(pebble.FlushInfo) { s.witness.flushed.Store(true) }}
	s.db, err = pebble.Open(path, opts)
	if err != nil {
		return errors.Join(err, s.witness.file.Close(), s.lock.Close())
	}
	if err = errors.Join(setFormat(s.db), s.resumeClock(s.db, s.log)); err == nil {
		err = s.disk.retry(func() error { return s.witness.catchUp(s.db) })
	}
	if err != nil {
		return errors.Join(err, s.release())
	}
	s.views.publish(s.db.NewSnapshot())
	return nil
}

// run does the store's work until Close, then releases the folder.
func (s *Store) run() {
	var workers sync.WaitGroup
	workers.Go(s.reclaim)
	s.write()
	workers.Wait()
	s.views.close()
	s.closeErr = errors.Join(s.witness.catchUp(s.db), s.release())
	close(s.closed)
}

func (s *Store) release() error {
	return errors.Join(s.db.Close(), s.witness.file.Close(), s.lock.Close())
}

// Ping implements store.Store.
func (s *Store) Ping(ctx context.Context) error {
	return s.submit(ctx, func(*group) error { return nil })
}

// Room implements store.Store. It keeps no reserve: on a full disk, Ping and commits fail with
// store.ErrFull.
func (s *Store) Room() error { return nil }

// Spare implements store.Store.
func (s *Store) Spare() int64 { return store.Plenty }

// Space implements store.Store. It counts the tables, since the size of Pebble's log files says nothing of growth.
func (s *Store) Space() store.Space {
	disk, err := s.disk.GetDiskUsage(s.dir)
	if err != nil || s.life.Err() != nil {
		return store.Space{}
	}
	m := s.db.Metrics()
	return store.Space{Used: m.Total().TablesSize, Free: int64(disk.AvailBytes)}
}

// Shared implements store.Store.
func (s *Store) Shared() bool { return false }

// Close releases the folder. On a full disk it returns an error at once, and
// the folder is released when space is back or the process ends.
func (s *Store) Close() error {
	s.stop()
	full := s.disk.full()
	select {
	case <-s.closed:
		return s.closeErr
	case <-full.Done():
		return context.Cause(full)
	}
}
