package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// checkTablesFor limits how long a start spends on checksums. Pebble checks every block again when
// it reads it, so a larger store's older tables are not trusted blindly either.
const checkTablesFor = 5 * time.Second

// ErrDamaged means that the store's files are not all that the last gateway left.
var ErrDamaged = errors.New("the store is damaged")

var errBehind = errors.New("it lacks its latest writes, so its log or manifest is cut short, or it is an older copy")

// prepare makes sure that Pebble may open the folder at path, and opens the witness. Given a
// damaged folder, Pebble would start a new database there and delete the tables of the old one.
func (s *Store) prepare(path string) error {
	names, err := s.disk.List(path)
	if err != nil {
		return err
	}
	want, witnessed, err := readWitness(s.disk, s.dir)
	if err != nil {
		return err
	}
	witnessPath := s.disk.PathJoin(s.dir, witnessName)
	used, empty := want != progress{}, !slices.ContainsFunc(names, isPebbles)
	switch {
	case empty && used: // the store was removed, which leaves nothing to protect
		err = s.disk.Rename(witnessPath, s.disk.PathJoin(s.dir, lostName))
	case !empty && (used || !witnessed):
		err = explain(s.dir, path, inspect(path, options(s.disk, s.lock, s.log), names, want))
	}
	if err != nil {
		return err
	}
	if s.witness.file, err = s.disk.OpenReadWrite(witnessPath, vfs.WriteCategoryUnspecified); err != nil {
		return err
	}
	if empty {
		err = s.disk.retry(func() error { return s.witness.save(progress{}) })
	}
	loss, lossErr := readLoss(s.disk, s.dir)
	if err := errors.Join(err, lossErr, syncFolder(s.disk, s.dir)); err != nil {
		return errors.Join(err, s.witness.file.Close())
	}
	s.loss.Store(&loss)
	return nil
}

// isPebbles reports whether a file is part of a database. A volume's lost+found, for one, is not.
func isPebbles(name string) bool {
	return isLog(name) || strings.HasSuffix(name, ".sst") ||
		strings.HasPrefix(name, "marker.") || strings.HasPrefix(name, "MANIFEST-") || strings.HasPrefix(name, "OPTIONS-")
}

func isLog(name string) bool { return strings.HasSuffix(name, ".log") }

// explain adds what to do to an error of inspect.
func explain(dir, path string, err error) error {
	if err == nil || errors.Is(err, errNewer) || errors.Is(err, fs.ErrPermission) {
		return err
	}
	advice := fmt.Sprintf("Put the right files back, or restore a back-up into a new folder with `toolgw backup restore`, "+
		"or move %s away to begin with an empty store", path)
	if errors.Is(err, errBehind) {
		advice += fmt.Sprintf(". To go on with what is left, rename %s to %s", filepath.Join(dir, witnessName), lostName)
	}
	return fmt.Errorf("%w: %w. Nothing was changed or deleted. %s", ErrDamaged, err, advice)
}

// inspect opens the database for reading only, and checks that it is whole.
func inspect(path string, opts *pebble.Options, names []string, want progress) (err error) {
	switch desc, err := pebble.Peek(path, opts.FS); {
	case err != nil:
		return err
	case !desc.Exists || desc.FormatMajorVersion == pebble.FormatDefault:
		return errors.New("one of its files marker.* is missing")
	case !slices.ContainsFunc(names, isLog):
		return errors.New("its file *.log is missing")
	}
	opts.ReadOnly = true
	opts.EventListener = &pebble.EventListener{DataCorruption: func(pebble.DataCorruptionInfo) {}} // the read fails; by default the process would end
	opts.EnsureDefaults()
	db, err := pebble.Open(path, opts)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()

	if err := checkTables(db, path, opts); err != nil {
		return err
	}
	switch formatted, err := checkFormat(db); {
	case err != nil:
		return err
	case !formatted:
		return errors.New("it lacks its first write, so its log or manifest is damaged")
	}
	have, err := readProgress(db)
	if err == nil && (have.committed < want.committed || have.flushed < want.flushed) {
		return errBehind
	}
	return err
}

// checkTables checks the checksums of the database's tables, the newest first.
func checkTables(db *pebble.DB, path string, opts *pebble.Options) error {
	levels, err := db.SSTables()
	if err != nil {
		return err
	}
	tables := slices.Concat(levels...)
	slices.SortFunc(tables, func(a, b pebble.SSTableInfo) int { return cmp.Compare(b.BackingSSTNum, a.BackingSSTNum) })
	deadline := time.Now().Add(checkTablesFor)
	for _, table := range tables {
		if time.Now().After(deadline) {
			break
		}
		name := table.BackingSSTNum.String() + ".sst"
		if err := checkTable(opts.FS.PathJoin(path, name), opts); err != nil {
			return fmt.Errorf("table %s: %w", name, err)
		}
	}
	return nil
}

func checkTable(path string, opts *pebble.Options) error {
	f, err := opts.FS.Open(path)
	if err != nil {
		return err
	}
	readable, err := sstable.NewSimpleReadable(f)
	if err != nil {
		return errors.Join(err, f.Close())
	}
	table, err := sstable.NewReader(context.Background(), readable, opts.MakeReaderOptions())
	if err != nil {
		return errors.Join(err, readable.Close())
	}
	return errors.Join(table.ValidateBlockChecksums(), table.Close())
}
