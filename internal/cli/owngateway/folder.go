package owngateway

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/go-json-experiment/json"
)

// The files of a folder. The package comment describes the locks.
const (
	usersLock    = "users.lock"
	servingLock  = "serving.lock"
	changingLock = "changing.lock"
	stateFile    = "state.json"
	logFile      = "log"
)

// pollTime is how often a process looks at a lock that it is waiting for.
const pollTime = 5 * time.Millisecond

// folder holds the files through which a gateway and its users find each other. Only its owner can read it.
type folder string

func folderIn(dir string) folder { return folder(filepath.Join(dir, "gateway")) }

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

// state is what a gateway has left in its folder. It stays after the gateway has exited.
type state struct {
	Endpoint `json:",inline"`
	// Listen and AdminListen are the addresses that it has bound.
	Listen      string `json:"listen"`
	AdminListen string `json:"admin_listen"`
	Fingerprint string `json:"fingerprint"`
	// These let an operator command start the same gateway. What may hold a secret is only noted.
	ConfigFile string `json:"config_file,omitempty"`
	Mode       string `json:"mode,omitempty"`
	HadText    bool   `json:"had_text,omitzero"`
	HadRedis   bool   `json:"had_redis,omitzero"`
	// Waiting is set as it exits.
	Waiting Waiting `json:"waiting,omitzero"`
}

// Endpoint is the admin API of a running gateway.
type Endpoint struct {
	AdminURL string `json:"admin_url"`
	// Token is as gateway.Options.LocalToken. Each process of the gateway has a new one.
	Token string `json:"token"`
}

func (f folder) readState() (s state, _ error) {
	text, err := os.ReadFile(f.path(stateFile))
	if err != nil {
		return s, err
	}
	return s, json.Unmarshal(text, &s)
}

// writeState replaces the file in one step. The caller holds changingLock.
func (f folder) writeState(s state) error {
	text, err := json.Marshal(s)
	if err != nil {
		return err
	}
	draft := f.path(stateFile + ".new")
	if err := os.WriteFile(draft, text, 0o600); err != nil {
		return err
	}
	return os.Rename(draft, f.path(stateFile))
}

// lockMode says how a lock is taken.
type lockMode struct{ exclusive, wait bool }

// errHeld means that a lock was not taken, because another process holds it.
var errHeld = errors.New("the lock is held")

// lock takes a lock. Closing the file releases it.
func (f folder) lock(name string, mode lockMode) (*os.File, error) {
	file, err := os.OpenFile(f.path(name), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := lockFile(file, mode); err != nil {
		_ = file.Close() // nothing was written
		return nil, err
	}
	return file, nil
}

// LockFolder waits until no other process has locked dir with it. Closing the file releases the lock.
func LockFolder(dir string) (*os.File, error) {
	return folder(dir).lock(changingLock, lockMode{exclusive: true, wait: true})
}

// refuses reports whether another process holds a lock in a way that rules out this mode.
func (f folder) refuses(name string, mode lockMode) bool {
	file, err := f.lock(name, mode)
	if err == nil {
		_ = file.Close() // nothing was written
	}
	return errors.Is(err, errHeld)
}

func (f folder) isServing() bool  { return f.refuses(servingLock, lockMode{}) }
func (f folder) isChanging() bool { return f.refuses(changingLock, lockMode{}) }

// hasUsers reports whether usersLock is shared, as opposed to free or the gateway's.
func (f folder) hasUsers() bool {
	return f.refuses(usersLock, lockMode{exclusive: true}) && !f.refuses(usersLock, lockMode{})
}

// await polls until done reports true. If that takes over a second, it calls slow once.
func await(ctx context.Context, done func() bool, slow func()) error {
	for late := time.After(time.Second); !done(); {
		select {
		case <-time.After(pollTime):
		case <-late:
			slow()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}
