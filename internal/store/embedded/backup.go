package embedded

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// A back-up is a tar archive with store/NAME for each of Pebble's files. Its last file is
// sumsName, which lists the others in the format of sha256sum. An archive that is cut off
// between two files looks complete, so this last file is what shows that nothing is missing.
const (
	sumsName       = "SHA256SUMS"
	maxBackupFiles = 1 << 20
)

var backupName = regexp.MustCompile(`^store/[A-Za-z0-9][A-Za-z0-9._-]{0,99}$`)

// Checkpoint is a copy of the store at one moment. Its files are open but already deleted, so
// they disappear when it is closed.
type Checkpoint struct{ files []*os.File }

// Checkpoint copies everything that was committed before the call. The caller must close the
// result. dir is the folder that the store was opened in.
//
// It runs on the writer's goroutine, so commits wait while Pebble links its tables and copies
// its write-ahead log. That is needed because Pebble reuses log files: a copy of one that is
// being written could hold old bytes before new ones, which reads as corruption.
func (s *Store) Checkpoint(ctx context.Context, dir string) (*Checkpoint, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type outcome struct {
		*Checkpoint
		err error
	}
	made, ended := make(chan outcome), make(chan error, 1)
	go func() {
		ended <- s.submit(ctx, func(*group) error {
			c, err := checkpoint(s.db, filepath.Join(dir, "checkpoint"))
			select {
			case made <- outcome{c, err}:
			case <-ctx.Done():
				c.Close()
			}
			return nil // a failed checkpoint must not fail the commits in its group
		})
	}()
	select {
	case o := <-made:
		return o.Checkpoint, o.err
	case err := <-ended:
		if err == nil {
			err = context.Cause(ctx)
		}
		return nil, err
	}
}

func checkpoint(db *pebble.DB, scratch string) (*Checkpoint, error) {
	if err := os.RemoveAll(scratch); err != nil { // a crash may have left it
		return nil, err
	}
	defer os.RemoveAll(scratch)
	if err := db.Checkpoint(scratch, pebble.WithFlushedWAL()); err != nil { // a lazy commit may not be written yet
		return nil, err
	}
	entries, err := os.ReadDir(scratch)
	if err != nil {
		return nil, err
	}
	c := &Checkpoint{}
	for _, entry := range entries {
		f, err := os.Open(filepath.Join(scratch, entry.Name()))
		if err != nil {
			c.Close()
			return nil, err
		}
		c.files = append(c.files, f)
	}
	return c, nil
}

// Close releases the disk space that the checkpoint holds. c may be nil.
func (c *Checkpoint) Close() {
	if c == nil {
		return
	}
	for _, f := range c.files {
		_ = f.Close() // the files were only read
	}
}

// WriteBackup writes the checkpoint as a back-up. It can be called only once.
func (c *Checkpoint) WriteBackup(w io.Writer) error {
	archive, now := tar.NewWriter(w), time.Now().Truncate(time.Second)
	begin := func(name string, size int64) error {
		return archive.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: name, Size: size, Mode: 0o600, ModTime: now})
	}
	var sums []byte
	for _, f := range c.files {
		info, err := f.Stat()
		if err != nil {
			return err
		}
		name := "store/" + info.Name()
		if err := begin(name, info.Size()); err != nil {
			return err
		}
		if sums, err = copySummed(sums, name, archive, f); err != nil {
			return err
		}
	}
	if err := begin(sumsName, int64(len(sums))); err != nil {
		return err
	}
	if _, err := archive.Write(sums); err != nil {
		return err
	}
	return archive.Close()
}

// copySummed copies a file and appends its line to sums.
func copySummed(sums []byte, name string, to io.Writer, from io.Reader) ([]byte, error) {
	sum := sha256.New()
	_, err := io.Copy(io.MultiWriter(to, sum), from)
	return fmt.Appendf(sums, "%x  %s\n", sum.Sum(nil), name), err
}

// CheckBackup reads r to its end, and fails unless it is a whole back-up.
func CheckBackup(r io.Reader) error {
	return readBackup(r, func(_ string, fill func(io.Writer) error) error { return fill(io.Discard) })
}

// readBackup calls keep with the base name of each of Pebble's files. The checksums come last,
// so what keep has saved may be trusted only if readBackup returns nil.
func readBackup(r io.Reader, keep func(name string, fill func(io.Writer) error) error) error {
	archive := tar.NewReader(r)
	var sums []byte
	for range maxBackupFiles {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			return fmt.Errorf("it is cut short, or not a toolgw back-up: it has no %s", sumsName)
		case err != nil:
			return fmt.Errorf("it is cut short, or not a toolgw back-up: %w", err)
		case header.Name == sumsName && sums != nil:
			return checkSums(sums, archive, r)
		case header.Typeflag != tar.TypeReg || !backupName.MatchString(header.Name):
			return fmt.Errorf("it is not a toolgw back-up: it holds %.100q", header.Name)
		}
		err = keep(filepath.Base(header.Name), func(to io.Writer) (err error) {
			sums, err = copySummed(sums, header.Name, to, archive)
			return err
		})
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return fmt.Errorf("it is cut short, in %s", header.Name)
		} else if err != nil {
			return err
		}
	}
	return errors.New("it is not a toolgw back-up: it holds too many files")
}

func checkSums(sums []byte, archive, rest io.Reader) error {
	listed, err := io.ReadAll(io.LimitReader(archive, int64(len(sums))+1))
	if err == nil {
		_, err = io.Copy(io.Discard, rest)
	}
	if err != nil {
		return fmt.Errorf("it is cut short: %w", err)
	}
	if string(listed) != string(sums) {
		return fmt.Errorf("it is damaged: its files do not match its %s", sumsName)
	}
	return nil
}

// Restore unpacks a back-up into dir, which must be empty or absent. It unpacks into a
// temporary folder, and renames that to dir/store only once it is complete and durable. The
// store then reports a loss, because it lacks whatever came after the back-up.
func Restore(r io.Reader, dir string) error {
	if entries, err := os.ReadDir(dir); len(entries) > 0 {
		return fmt.Errorf("%s is not empty: restore into a new folder", dir)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	partial := filepath.Join(dir, "store.partial")
	if err := makeFolder(vfs.Default, partial); err != nil {
		return err
	}
	defer os.RemoveAll(partial)
	err := readBackup(r, func(name string, fill func(io.Writer) error) error {
		f, err := os.OpenFile(filepath.Join(partial, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		return errors.Join(fill(f), f.Sync(), f.Close())
	})
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, lostName), nil, 0o600); err != nil {
		return err
	}
	if err := errors.Join(SyncFolder(partial), SyncFolder(dir)); err != nil {
		return err
	}
	if err := os.Rename(partial, filepath.Join(dir, "store")); err != nil {
		return err
	}
	return SyncFolder(dir)
}

// SyncFolder makes the creation and renaming of a folder's files durable.
func SyncFolder(path string) error { return syncFolder(vfs.Default, path) }
