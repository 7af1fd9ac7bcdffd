package pgtest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

// nobody is the user as whom root runs PostgreSQL, which refuses to run as root.
const nobody = 65534

// Unprivileged returns the attributes with which to run one of the server's programs.
func Unprivileged() *syscall.SysProcAttr {
	if os.Geteuid() != 0 {
		return nil
	}
	return &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
}

// NewFolder returns a new data folder, whose one role is the superuser toolgw, with no password. It is in the
// system's temporary folder, which the server's user can reach. The caller must remove it.
func NewFolder() (string, error) {
	dir, err := os.MkdirTemp("", "toolgw-postgres-")
	if err != nil {
		return "", err
	}
	if os.Geteuid() == 0 {
		err = os.Chown(dir, nobody, nobody)
	}
	initdb := exec.Command(Program("initdb"), "-U", "toolgw", "-A", "trust", "--no-sync", "--no-locale", "-E", "UTF8", "-D", dir)
	initdb.Dir, initdb.SysProcAttr = dir, Unprivileged()
	if out, initErr := initdb.CombinedOutput(); initErr != nil {
		return "", errors.Join(err, fmt.Errorf("initdb: %w\n%s", initErr, out), os.RemoveAll(dir))
	}
	return dir, nil
}
