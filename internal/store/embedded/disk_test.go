package embedded

import (
	"errors"
	"io/fs"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/toolgw/toolgw/internal/store"
)

// faultyFS can run out of space, and can hold up the fsyncs of Pebble's log.
type faultyFS struct {
	vfs.FS
	errno atomic.Uintptr // of writes and creates; zero while there is space
	gate  sync.RWMutex   // locked to hold up fsyncs
	syncs atomic.Int64   // begun
}

func (f *faultyFS) fault(name string) error {
	if errno := f.errno.Load(); errno != 0 {
		return &fs.PathError{Op: "write", Path: name, Err: syscall.Errno(errno)}
	}
	return nil
}

func (f *faultyFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if err := f.fault(name); err != nil {
		return nil, err
	}
	file, err := f.FS.Create(name, category)
	return faultyFile{file, f, name}, err
}

type faultyFile struct {
	vfs.File
	fs   *faultyFS
	name string
}

// Write stops half way, as a real one may.
func (f faultyFile) Write(p []byte) (int, error) {
	if fault := f.fs.fault(f.name); fault != nil {
		n, err := f.File.Write(p[:len(p)/2])
		return n, errors.Join(fault, err)
	}
	return f.File.Write(p)
}

func (f faultyFile) SyncData() error {
	if strings.HasSuffix(f.name, ".log") {
		f.fs.syncs.Add(1)
		f.fs.gate.RLock()
		defer f.fs.gate.RUnlock()
	}
	return f.File.SyncData()
}

func TestNothingShowsBeforeItsFsync(t *testing.T) {
	t.Parallel()
	disk := &faultyFS{FS: vfs.Default}
	s, st := start(t, t.TempDir(), disk)
	disk.gate.Lock()
	before := disk.syncs.Load()
	var wg sync.WaitGroup
	var answered atomic.Int64
	commit := func(key string, token store.Token) {
		wg.Go(func() {
			defer answered.Add(1)
			if _, err := s.Commit(t.Context(), store.Batch{
				Appends: []store.Append{{Log: "l"}},
				Writes:  []store.Write{{Key: key, Token: token, Join: []store.Place{{Index: "i"}}}},
			}); err != nil {
				t.Error(err)
			}
		})
	}
	commit("k", 1)
	st.Eventually("Pebble to show the write", func() bool {
		r, _ := getRow(s.db, "k")
		return r.Exists() && disk.syncs.Load() > before
	})
	commit("k", 1) // a resend
	commit("k", 2) // a conflict
	for i := range 48 {
		commit(strconv.Itoa(i), 1)
	}
	st.Eventually("the commits to queue", func() bool { return len(s.queue) == 50 })
	if answered.Load() > 0 || st.Get("k").Exists() || len(st.Range("i", store.Page{Limit: 1})) > 0 ||
		len(st.Read("l", store.Span{Limit: 1, Wait: time.Millisecond})) > 0 {
		t.Error("a write showed before it was durable")
	}
	disk.gate.Unlock()
	wg.Wait()
	if syncs := disk.syncs.Load() - before; syncs != 2 {
		t.Errorf("one commit and then 50 together took %d fsyncs", syncs)
	}
}

func TestPowerLoss(t *testing.T) {
	t.Parallel()
	dir, memory := t.TempDir(), vfs.NewCrashableMem()
	_, st := start(t, dir, memory)
	st.Apply(store.Write{Key: "k", Token: 1})
	_, st = start(t, dir, memory.CrashClone(vfs.CrashCloneCfg{}))
	if !st.Get("k").Exists() {
		t.Error("a commit was lost with the data that was not synced")
	}
}

func wantFull(t *testing.T, what string, err error, errno syscall.Errno) {
	t.Helper()
	if !errors.Is(err, errno) || !strings.Contains(err.Error(), "the disk is full") {
		t.Errorf("%s on a full disk gave %v", what, err)
	}
}

func TestFullDiskHeals(t *testing.T) {
	t.Parallel()
	for errno, size := range map[syscall.Errno]int{syscall.ENOSPC: 10, syscall.EDQUOT: 100 << 10, syscall.EFBIG: 5 << 20} {
		t.Run(errno.Error(), func(t *testing.T) {
			t.Parallel()
			dir, disk := t.TempDir(), &faultyFS{FS: vfs.Default}
			s, st := start(t, dir, disk)
			st.Apply(store.Write{Key: "old", Token: 1})

			disk.errno.Store(uintptr(errno))
			stuck := store.Write{Key: "stuck", Token: 1, Value: make([]byte, size)}
			_, err := store.Swap(t.Context(), s, stuck)
			wantFull(t, "a waiting commit", err, errno)
			_, err = store.Swap(t.Context(), s, store.Write{Key: "refused", Token: 1})
			wantFull(t, "a new commit", err, errno)
			wantFull(t, "Ping", s.Ping(t.Context()), errno)
			if !st.Get("old").Exists() || st.Get("stuck").Exists() {
				t.Error("reads do not show the last durable state")
			}

			disk.errno.Store(0)
			st.Eventually("Ping", func() bool { return s.Ping(t.Context()) == nil })
			st.Apply(stuck, store.Write{Key: "new", Token: 1})
			st.Must(s.Close())
			_, st = start(t, dir, vfs.Default)
			if len(st.Get("stuck").Value) != size || !st.Get("new").Exists() || st.Get("refused").Exists() {
				t.Error("the folder does not hold what was committed")
			}
		})
	}
}

func TestCloseAndOpenReturnOnAFullDisk(t *testing.T) {
	t.Parallel()
	dir, disk := t.TempDir(), &faultyFS{FS: vfs.Default}
	s, st := start(t, dir, disk)
	st.Apply(store.Write{Key: "k", Token: 1})
	disk.errno.Store(uintptr(syscall.ENOSPC))
	_, err := store.Swap(t.Context(), s, store.Write{Key: "stuck", Token: 1})
	wantFull(t, "Commit", err, syscall.ENOSPC)
	wantFull(t, "Close", s.Close(), syscall.ENOSPC)
	disk.errno.Store(0)
	<-s.closed

	disk.errno.Store(uintptr(syscall.ENOSPC))
	_, err = open(dir, nil, disk)
	wantFull(t, "Open", err, syscall.ENOSPC)
	disk.errno.Store(0)
	st.Eventually("the folder's release", func() bool { s, err = Open(dir, nil); return err == nil })
	st.Store = s
	if !st.Get("k").Exists() {
		t.Error("a commit was lost")
	}
	st.Must(s.Close())
}
