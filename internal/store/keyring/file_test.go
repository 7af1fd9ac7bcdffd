package keyring_test

import (
	"errors"
	"io/fs"
	"os"
	"runtime"
	"testing"

	"github.com/toolgw/toolgw/internal/store/keyring"
)

func TestAFolderKeepsItsSecret(t *testing.T) {
	dir := t.TempDir()
	if _, err := keyring.ReadSecret(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("before it is made: %v", err)
	}
	made, err := keyring.MakeSecret(dir)
	if err != nil {
		t.Fatal(err)
	}
	if read, err := keyring.ReadSecret(dir); err != nil || !read.Matches(made.Reveal()) {
		t.Errorf("another secret was read back; error = %v", err)
	}
	if other, err := keyring.MakeSecret(t.TempDir()); err != nil || other.Matches(made.Reveal()) {
		t.Errorf("another folder got no secret of its own; error = %v", err)
	}
	info, err := os.Stat(keyring.SecretFile(dir))
	if err != nil {
		t.Fatal(err)
	}
	if runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("the file's mode is %v", info.Mode())
	}

	if err := os.Truncate(keyring.SecretFile(dir), 31); err != nil {
		t.Fatal(err)
	}
	if _, err := keyring.ReadSecret(dir); err == nil || errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a short secret: %v", err)
	}
}
