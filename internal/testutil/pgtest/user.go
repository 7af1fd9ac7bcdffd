package pgtest

import (
	"os"
	"syscall"
	"testing"
)

// nobody is the user as whom root runs PostgreSQL, which refuses to run as root.
const nobody = 65534

func unprivileged() *syscall.SysProcAttr {
	if os.Geteuid() != 0 {
		return nil
	}
	return &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
}

// newFolder returns a folder that the server's user can reach, which that of t.TempDir is not.
func newFolder(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "toolgw-postgres-")
	if err == nil && os.Geteuid() == 0 {
		err = os.Chown(dir, nobody, nobody)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}
