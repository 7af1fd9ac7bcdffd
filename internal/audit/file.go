package audit

import (
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
)

// File appends to whichever file has a given path, so it follows a file that is rotated. Only one
// goroutine may write, but Close may be called while a Write is blocked.
type File struct {
	path string
	log  *slog.Logger
	// opened describes file. stale is set while the path leads elsewhere and cannot be opened.
	opened fs.FileInfo
	stale  bool

	mu     sync.Mutex
	file   *os.File // nil until a named pipe is opened
	closed bool
}

// OpenFile creates the file and its folder if they are missing. A named pipe is opened only by the
// first Write, because that waits for a reader.
func OpenFile(path string, log *slog.Logger) (*File, error) {
	f := &File{path: path, log: log}
	if info, err := os.Stat(path); err == nil && info.Mode()&fs.ModeNamedPipe != 0 {
		return f, nil
	}
	if err := f.reopen(); err != nil {
		return nil, err
	}
	return f, nil
}

// Write first opens the path again if it no longer leads to the open file. If that fails it writes to
// the old file, which after a rename is better than nothing. A file that was truncated needs no care,
// because it is open for appending.
func (f *File) Write(lines []byte) (int, error) {
	var err error
	if info, missing := os.Stat(f.path); missing != nil || !os.SameFile(info, f.opened) {
		err = f.reopen()
	}
	if err != nil && f.file == nil {
		return 0, err
	}
	if err != nil && !f.stale {
		f.log.Warn("audit.file cannot be opened again after it was rotated; records still go to the old file", "error", err)
	}
	f.stale = err != nil
	return f.file.Write(lines)
}

func (f *File) reopen() error {
	if err := os.MkdirAll(filepath.Dir(f.path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	f.opened, _ = file.Stat() // without it, the next Write opens the file again

	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		_ = file.Close()
		return fs.ErrClosed
	}
	if f.file != nil {
		_ = f.file.Close() // every write to it has returned
	}
	f.file = file
	return nil
}

// Close closes the file for good.
func (f *File) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	if f.file == nil {
		return nil
	}
	return f.file.Close()
}
