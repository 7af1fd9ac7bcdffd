package storm

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/test/rig"
)

const lease = time.Second

var gatewayNames = []string{"g0", "g1", "g2"}

// gateway is one replica, across all its restarts. Only one goroutine at a time may start
// or stop it.
type gateway struct {
	name string
	// proxy is its link to Redis.
	proxy, postgresProxy *proxy
	// path is the path of its config and of its log, without the extension.
	path string
	log  *processLog

	reloading sync.Mutex
	config    config

	// serving is nil while the gateway is down, so that nobody calls a port that it no longer
	// owns.
	serving atomic.Pointer[serving]
	process *os.Process
	exited  chan struct{}
}

// serving is a process that listens, and its URLs.
type serving struct {
	agents, admin string
	process       *os.Process
}

// configure writes a config that differs from the last one.
func (g *gateway) configure() error {
	g.config.Version++
	return g.config.write(g.path + ".yaml")
}

var listening = regexp.MustCompile(`listening\W+agents\W+([^\s"]+)\W+admin\W+([^\s"]+)"?}?\n`)

// start runs the gateway until it listens. A gateway that cannot reach its store exits, so
// start runs it again, as a supervisor would.
func (g *gateway) start(ctx context.Context) error {
	return keepTrying(ctx, "starting "+g.name, func(ctx context.Context) error {
		before := len(g.log.text())
		if err := g.run(); err != nil {
			return err
		}
		for {
			select {
			case <-g.exited:
				return fmt.Errorf("it exited: %s", g.log.text()[before:])
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(pollTime):
			}
			if found := listening.FindStringSubmatch(g.log.text()[before:]); found != nil {
				g.serving.Store(&serving{found[1], found[2], g.process})
				return nil
			}
		}
	})
}

func (g *gateway) run() error {
	cmd, exited := exec.Command(rig.Binary(), "serve", "--config", g.path+".yaml"), make(chan struct{})
	cmd.Stdout, cmd.Stderr, cmd.Env = g.log.pipe, g.log.pipe, []string{}
	if err := cmd.Start(); err != nil {
		return err
	}
	g.process, g.exited = cmd.Process, exited
	go func() { _ = cmd.Wait(); close(exited) }()
	return nil
}

// stop sends a signal and waits for the process to exit. It returns an error if the process
// had already ended by itself.
func (g *gateway) stop(signal os.Signal) error {
	g.serving.Store(nil)
	if g.process == nil {
		return nil
	}
	if err := g.process.Signal(signal); err != nil {
		return fmt.Errorf("stopping %s: %w", g.name, err)
	}
	select {
	case <-g.exited:
		g.process = nil
		return nil
	case <-time.After(patience):
		return fmt.Errorf("%s does not exit on the signal %q", g.name, signal)
	}
}

var errDown = errors.New("the gateway is down")

func (g *gateway) admin() (*admin.Client, error) {
	at := g.serving.Load()
	if at == nil {
		return nil, errDown
	}
	return &admin.Client{URL: at.admin, Token: secret.New(rig.OperatorToken), HTTP: &http.Client{Transport: rig.Client.Transport}}, nil
}
