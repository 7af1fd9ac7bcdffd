package embedded

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/storetest"
)

// useFolder adds a record to a store in each of its lives. The last is then only in Pebble's log.
func useFolder(t *testing.T, dir string, lives int) {
	t.Helper()
	for i := range lives {
		s, st := start(t, dir, vfs.Default)
		st.Apply(store.Write{Key: strconv.Itoa(i), Blind: true, Token: store.NewToken(), Value: bytes.Repeat([]byte("v"), 2000)})
		st.Must(s.Close())
	}
}

func contents(st storetest.T, dir string) map[string]string {
	files := map[string]string{}
	for _, pattern := range []string{"store/*", witnessName, lostName} {
		paths, _ := filepath.Glob(filepath.Join(dir, pattern))
		for _, path := range paths {
			b, err := os.ReadFile(path)
			st.Must(err)
			files[path] = string(b)
		}
	}
	return files
}

func rewrite(change func([]byte) []byte) func(string) error {
	return func(path string) error {
		b, err := os.ReadFile(path)
		return errors.Join(err, os.WriteFile(path, change(b), 0o600))
	}
}

var damages = map[string]func(path string) error{
	"missing":   os.Remove,
	"empty":     rewrite(func([]byte) []byte { return nil }),
	"zeroed":    rewrite(func(b []byte) []byte { return make([]byte, len(b)) }),
	"halved":    rewrite(func(b []byte) []byte { return b[:len(b)/2] }),
	"cut short": rewrite(func(b []byte) []byte { return b[:len(b)-40] }),
	"flipped":   rewrite(func(b []byte) []byte { b[len(b)/2] ^= 1; return b }),
}

func TestADamagedFolderIsRefusedAndLeftAlone(t *testing.T) {
	t.Parallel()
	whole := t.TempDir()
	useFolder(t, whole, 3)
	refused := func(t *testing.T, pattern string, damage func(string) error, witnessed bool) {
		dir, st := t.TempDir(), storetest.T{T: t}
		st.Must(os.CopyFS(dir, os.DirFS(whole)))
		if !witnessed {
			st.Must(os.Remove(filepath.Join(dir, witnessName)))
		}
		paths, _ := filepath.Glob(filepath.Join(dir, "store", pattern))
		st.Must(damage(paths[len(paths)-1]))
		before := contents(st, dir)
		s, err := Open(dir, nil)
		if err == nil {
			_ = s.Close()
		}
		if !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), "backup restore") {
			t.Errorf("Open gave %v", err)
		}
		if !maps.Equal(contents(st, dir), before) {
			t.Error("the folder was changed")
		}
	}
	for _, pattern := range []string{"MANIFEST-*", "*.sst", "*.log"} {
		for name, damage := range damages {
			t.Run(pattern+" "+name, func(t *testing.T) { refused(t, pattern, damage, true) })
		}
	}
	for _, pattern := range []string{"marker.manifest*", "marker.format*", "MANIFEST-*", "*.sst", "*.log"} {
		t.Run(pattern+" missing, without a witness", func(t *testing.T) { refused(t, pattern, os.Remove, false) })
	}
}

func TestAStoreThatWasSetBackOrRemovedReportsALoss(t *testing.T) {
	t.Parallel()
	dir, older, st := t.TempDir(), t.TempDir(), storetest.T{T: t}
	path := filepath.Join(dir, "store")
	useFolder(t, dir, 1)
	st.Must(os.CopyFS(older, os.DirFS(path)))
	useFolder(t, dir, 2)
	wantLoss := func() {
		t.Helper()
		for _, life := range []struct{ open, accept bool }{{true, false}, {true, true}, {false, false}} {
			s, _ := start(t, dir, vfs.Default)
			if s.Loss().Open != life.open {
				t.Errorf("the loss is %+v, want open: %v", s.Loss(), life.open)
			}
			if life.accept {
				st.Must(s.Accept(t.Context(), s.Loss()))
			}
			st.Must(s.Close())
		}
	}

	st.Must(errors.Join(os.RemoveAll(path), os.CopyFS(path, os.DirFS(older))))
	if _, err := Open(dir, nil); !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), "last-write to lost") {
		t.Fatalf("an older copy gave %v", err)
	}
	st.Must(os.Rename(filepath.Join(dir, witnessName), filepath.Join(dir, lostName)))
	wantLoss()

	st.Must(os.RemoveAll(path))
	wantLoss()
}

func TestATornWitnessIsNoLoss(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	useFolder(t, dir, 1)
	storetest.T{T: t}.Must(damages["flipped"](filepath.Join(dir, witnessName)))
	if s, st := start(t, dir, vfs.Default); s.Loss().Open || !st.Get("0").Exists() {
		t.Errorf("the loss is %+v, and the record %+v", s.Loss(), st.Get("0"))
	}
}
