package spool

import (
	"cmp"
	"crypto/rand"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"
)

// createUnnamed returns a file that lasts only while it is open. Windows shows its name until then.
func createUnnamed(dir string) (*os.File, error) {
	path := filepath.Join(cmp.Or(dir, os.TempDir()), "toolgw-spool-"+rand.Text())
	return os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL|windows.FILE_FLAG_DELETE_ON_CLOSE, 0o600)
}
