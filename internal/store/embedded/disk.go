package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/toolgw/toolgw/internal/store"
)

const retryFullEvery = 100 * time.Millisecond

// disk is a file system whose writes wait and retry while the disk is full, because Pebble
// treats a failed write to its log as fatal. A failed fsync is not retried: the kernel may
// have dropped the data, and a second fsync would then succeed without writing it.
type disk struct {
	vfs.FS
	log *slog.Logger

	mu       sync.Mutex
	waiting  int
	space    context.Context
	markFull context.CancelCauseFunc
}

func newDisk(fs vfs.FS, log *slog.Logger) *disk {
	d := &disk{FS: fs, log: log}
	d.space, d.markFull = context.WithCancelCause(context.Background())
	return d
}

// full returns a context that ends, with the cause, once the disk is full.
func (d *disk) full() context.Context {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.space
}

// Windows has codes of its own, which match none of package syscall's.
const (
	windowsHandleDiskFull syscall.Errno = 39
	windowsDiskFull       syscall.Errno = 112
	windowsQuotaExceeded  syscall.Errno = 1295
)

func outOfSpace(err error) bool {
	if runtime.GOOS == "windows" {
		return errors.Is(err, windowsHandleDiskFull) || errors.Is(err, windowsDiskFull) || errors.Is(err, windowsQuotaExceeded)
	}
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG)
}

// retry repeats op for as long as it lacks space.
func (d *disk) retry(op func() error) error {
	err := op()
	if !outOfSpace(err) {
		return err
	}
	d.beginWait(err)
	defer d.endWait()
	for outOfSpace(err) {
		time.Sleep(retryFullEvery)
		err = op()
	}
	return err
}

func (d *disk) beginWait(cause error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.waiting++
	if d.waiting == 1 {
		d.markFull(fmt.Errorf("%w, because the disk is full: %w", store.ErrFull, cause))
		d.log.Error("the store's disk is full; writes are refused until there is space", "error", cause)
	}
}

func (d *disk) endWait() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.waiting--
	if d.waiting == 0 {
		d.space, d.markFull = context.WithCancelCause(context.Background())
		d.log.Info("the store's disk has space again")
	}
}

func (d *disk) openFile(open func() (vfs.File, error)) (vfs.File, error) {
	var f vfs.File
	if err := d.retry(func() (err error) { f, err = open(); return err }); err != nil {
		return nil, err
	}
	return file{f, d}, nil
}

func (d *disk) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return d.openFile(func() (vfs.File, error) { return d.FS.Create(name, category) })
}

func (d *disk) ReuseForWrite(from, to string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return d.openFile(func() (vfs.File, error) { return d.FS.ReuseForWrite(from, to, category) })
}

func (d *disk) Rename(from, to string) error {
	return d.retry(func() error { return d.FS.Rename(from, to) })
}

func (d *disk) Unwrap() vfs.FS { return d.FS }

type file struct {
	vfs.File
	disk *disk
}

func (f file) Write(p []byte) (written int, err error) {
	err = f.disk.retry(func() error {
		n, err := f.File.Write(p[written:])
		written += n
		return err
	})
	return written, err
}
