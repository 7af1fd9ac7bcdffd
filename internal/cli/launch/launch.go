// Package launch runs an agent's command as one launch of a run, for `toolgw run`.
//
// It asks a gateway's admin API for a token, and gives the command an environment that leads its calls
// through that gateway. While the command runs, it renews the token's lease and passes signals on. At the
// end it stops the token and has the exit recorded. Replay and fencing are the gateway's work, which
// goes by the run and the launch that the token names.
//
// This is no sandbox. The command gets no operator's credential, but runs as the same user.
package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/ops/admin"
)

// StatusCannotStart is the exit status for a command that could not be started.
const StatusCannotStart = 127

// beginTime bounds the request for a token, and the check that the gateway can be reached.
const beginTime = 30 * time.Second

// Options describe one launch.
type Options struct {
	Command []string
	Request admin.LaunchRequest
	Admin   *admin.Client
	// URL is where the command reaches the gateway. If it is empty, the gateway's own word is taken.
	URL string
	// Direct are the hosts that the command calls without the proxy.
	Direct []string
	// PrivateDir is a folder of this user alone, for the launch's files. It may be empty, or not yet exist.
	PrivateDir string
	// IsSecret reports whether the command must not get an environment variable.
	IsSecret func(name, value string) bool
	// Say tells the user something. It must not write to standard output, which is the command's.
	Say func(string)
}

// CannotStart returns the exit of a command whose program is missing or may not be run, or else nil.
// Asking first spares such a command its gateway.
func CannotStart(command []string) *audit.Exit {
	if _, err := exec.LookPath(command[0]); err != nil {
		return &audit.Exit{Status: StatusCannotStart, Error: err.Error()}
	}
	return nil
}

// Run runs the command to its end. After an error the command has not been started. ctx bounds only the
// time before that, since from then on signals are the command's to handle.
func Run(ctx context.Context, o Options) (audit.Exit, error) {
	o.Request.Program = filepath.Base(o.Command[0])
	beginning, cancel := context.WithTimeout(ctx, beginTime)
	defer cancel()
	begun, err := admin.Post[admin.Launch](beginning, o.Admin, "/v1/launches", o.Request)
	if err != nil {
		return audit.Exit{}, err
	}
	held := newLease(o.Admin, begun, o.Say)
	renewing, stopRenewing := context.WithCancel(context.WithoutCancel(ctx))
	var renewals sync.WaitGroup
	exit, err := o.run(beginning, begun, func() { renewals.Go(func() { held.renew(renewing) }) })
	if err != nil {
		exit = audit.Exit{Status: StatusCannotStart, Error: err.Error()}
	}
	stopRenewing()
	renewals.Wait()
	held.end(context.WithoutCancel(ctx), exit)
	return exit, err
}

// run prepares the command's environment, and runs the command in it. It calls started if that succeeds.
func (o Options) run(ctx context.Context, begun admin.Launch, started func()) (audit.Exit, error) {
	gateway, err := o.gatewayURL(ctx, begun)
	if err != nil {
		return audit.Exit{}, err
	}
	dir, remove, err := makeFolder(o.PrivateDir)
	if err != nil {
		return audit.Exit{}, err
	}
	defer remove()
	env, err := o.environment(gateway, begun, dir)
	if err != nil {
		return audit.Exit{}, err
	}
	if begun.CA == "" {
		o.Say("this gateway is no forward proxy, since its config lacks the key `proxy`. " +
			"Only the calls that the command sends to TOOLGW_URL are guarded and resumed")
	}
	cmd := exec.Command(o.Command[0], o.Command[1:]...) //nolint:noctx // only its own signals end it
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = env, os.Stdin, os.Stdout, os.Stderr
	return supervise(ctx, cmd, started)
}

// gatewayURL returns where the command reaches the gateway, after checking that something listens there.
func (o Options) gatewayURL(ctx context.Context, begun admin.Launch) (*url.URL, error) {
	const advice = "give --url the address at which this machine reaches its agents' listener"
	operators, err := url.Parse(o.Admin.URL)
	if err != nil {
		return nil, err
	}
	address := cmp.Or(o.URL, admin.Dialable(begun.URL, operators.Hostname()))
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil {
		return nil, errors.New("the gateway has no http or https URL for agents; " + advice)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), u.Scheme)))
	if err != nil {
		return nil, fmt.Errorf("the gateway cannot be reached at %s: %w; %s", address, err, advice)
	}
	return u, conn.Close()
}
