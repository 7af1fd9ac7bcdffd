package owngateway

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/internal/config"
)

// Command is the hidden command of toolgw that calls Serve.
const Command = "own-gateway"

const (
	// maxLog is the size from which the log is begun anew when a gateway starts.
	maxLog = 1 << 20
	// maxFailure bounds how much of the log is quoted when a gateway fails to start.
	maxFailure = 4 << 10
)

// ErrServed means that the store is open in a gateway that this package has not started.
var ErrServed = errors.New("the store is in use by a gateway that is already running; give its --admin")

// Use keeps a gateway running until Leave, or until this process ends.
type Use struct {
	Endpoint
	// Started is set if the gateway was not running before.
	Started bool

	folder folder
	users  *os.File
	// exited gets the end of the gateway's process. It is nil unless this user has started one.
	exited chan error
	// say tells the user why something takes long.
	say func(string)
}

// Join starts the gateway unless it is running. It fails if the one that is running has other settings.
func (g *Gateway) Join(ctx context.Context, say func(string)) (*Use, error) {
	u, current, err := join(ctx, g.Dir, say, func() (Settings, error) { return g.settings, nil })
	if err == nil && current.Fingerprint != g.fingerprint(current.Token) {
		u.release()
		return nil, fmt.Errorf("the store in %s is in use by a `toolgw run` with another config, mode or value of a config's variable; "+
			"wait for it to end, or give --dir", g.Dir)
	}
	return u, err
}

// IsIn reports whether `toolgw run` has had its gateway in dir.
func IsIn(dir string) bool {
	_, err := os.Stat(folderIn(dir).path(stateFile))
	return dir != "" && err == nil
}

// Visit is Join for an operator command. It takes the gateway in dir whatever its settings, and starts it
// with those that it last had. given supplies the ones that may hold a secret, and so were not written down.
func Visit(ctx context.Context, dir string, given Settings, say func(string)) (*Use, error) {
	u, _, err := join(ctx, dir, say, func() (Settings, error) {
		last, err := folderIn(dir).readState()
		if err != nil {
			return Settings{}, err
		}
		s := Settings{ConfigFile: last.ConfigFile, Mode: last.Mode, Secret: given.Secret, Dir: dir}
		switch {
		case last.HadText && given.ConfigYAML == "":
			return s, errors.New("the gateway in " + dir + " had its config from " + config.TextVariable + "; set that again")
		case last.HadText:
			s.ConfigYAML = given.ConfigYAML
		case last.ConfigFile != "":
			s.ConfigFile = cmp.Or(given.ConfigFile, last.ConfigFile)
		}
		if last.HadRedis {
			s.Dir, s.Redis = "", given.Redis
		}
		g, err := Locate(s)
		if err == nil && last.HadRedis && g.Config.Store.Redis.IsZero() {
			err = errors.New("the gateway in " + dir + " had its store from TOOLGW_REDIS; set that again")
		}
		if err != nil {
			return s, err
		}
		return g.settings, nil
	})
	return u, err
}

func join(ctx context.Context, dir string, say func(string), settings func() (Settings, error)) (*Use, state, error) {
	u := &Use{folder: folderIn(dir), say: say}
	if err := os.MkdirAll(string(u.folder), 0o700); err != nil {
		return nil, state{}, fmt.Errorf("making the store's folder: %w; give another as --dir", err)
	}
	var failed error
	err := await(ctx, func() bool {
		u.users, failed = u.folder.lock(usersLock, lockMode{})
		return !errors.Is(failed, errHeld)
	}, func() { say("waiting for the last gateway to finish the writes that it has sent") })
	if err = cmp.Or(err, failed); err != nil {
		return nil, state{}, err
	}
	if u.Started = !u.folder.isServing(); u.Started {
		var s Settings
		if s, err = settings(); err == nil {
			err = u.start(ctx, s)
		}
	}
	var current state
	if err == nil {
		current, err = u.folder.readState()
	}
	if err != nil {
		u.release()
		return nil, current, err
	}
	u.Endpoint = current.Endpoint
	return u, current, nil
}

// startRequest is what a gateway's process reads from its standard input.
type startRequest struct {
	Folder   string
	Settings Settings
}

// start returns once a gateway is serving. If several users start one at once, all but one of those exit.
func (u *Use) start(ctx context.Context, s Settings) error {
	self, err := os.Executable()
	if err != nil {
		return fmt.Errorf("finding toolgw's own program: %w", err)
	}
	request, err := json.Marshal(startRequest{Folder: string(u.folder), Settings: s})
	if err != nil {
		return err
	}
	log, logged, err := u.folder.openLog()
	if err != nil {
		return err
	}
	defer log.Close()
	process := exec.Command(self, Command) //nolint:noctx // it outlives this process if it has other users
	process.Stdin, process.Stdout, process.Stderr, process.SysProcAttr = bytes.NewReader(request), log, log, detached()
	if err := process.Start(); err != nil {
		return fmt.Errorf("starting the gateway: %w", err)
	}
	exited := make(chan error, 1)
	go func() { exited <- process.Wait() }()
	err = await(ctx, func() bool { return len(exited) > 0 || u.folder.isServing() }, func() {})
	if err != nil || u.folder.isServing() {
		u.exited = exited
		return err
	}
	said, _ := io.ReadAll(io.NewSectionReader(log, logged, maxFailure)) // without it there is still the exit status
	if bytes.Contains(said, []byte(ErrServed.Error())) {
		return ErrServed
	}
	return fmt.Errorf("the gateway did not start (%w): %s", cmp.Or(<-exited, io.EOF), strings.TrimPrefix(strings.TrimSpace(string(said)), "toolgw: "))
}

// openLog also returns the log's size.
func (f folder) openLog() (*os.File, int64, error) {
	if info, err := os.Stat(f.path(logFile)); err == nil && info.Size() > maxLog {
		_ = os.Rename(f.path(logFile), f.path(logFile+".old")) // otherwise it grows on
	}
	log, err := os.OpenFile(f.path(logFile), os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, 0, err
	}
	size, _ := log.Seek(0, io.SeekEnd) // a file can seek
	return log, size, nil
}

// Restart starts g again whenever its process has died, until ctx ends. It gets the same addresses, so
// the agent's next call finds it.
func (u *Use) Restart(ctx context.Context, g *Gateway) {
	for told := false; ; {
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return
		}
		if u.folder.isServing() {
			told = false
			continue
		}
		if !told {
			u.say("the gateway has stopped, and is started again; its log is " + u.folder.path(logFile))
		}
		if err := u.start(ctx, g.settings); err != nil && !told && ctx.Err() == nil {
			u.say(err.Error())
		}
		told = true
	}
}

func (u *Use) release() { _ = u.users.Close() } // nothing was written

// Leave gives the gateway up. The last user waits for it to exit, or for ctx to end, and learns what it
// has left waiting. The others get zero.
func (u *Use) Leave(ctx context.Context) Waiting {
	u.release()
	stays := false
	err := await(ctx, func() bool {
		stays = u.folder.hasUsers()
		return stays || !u.folder.isServing() && !u.folder.isChanging() && (u.exited == nil || len(u.exited) > 0)
	}, func() {
		u.say("waiting for the gateway to finish the writes that it has sent; it goes on if you press Ctrl-C")
	})
	if err != nil || stays {
		return Waiting{}
	}
	last, _ := u.folder.readState() // it is zero if the file has been removed
	return last.Waiting
}
