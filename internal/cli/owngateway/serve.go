package owngateway

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"runtime"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/gateway"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/httpio/inprocess"
	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/internal/store/embedded"
)

const freePort = "127.0.0.1:0"

// Serve is the gateway's process. It reads from in what to serve, and returns when it has no user left
// or ctx ends, and the writes in flight have finished.
func Serve(ctx context.Context, in io.Reader, log *slog.Logger) error {
	var request startRequest
	if err := json.UnmarshalRead(in, &request); err != nil {
		return fmt.Errorf("only toolgw itself starts this command: %w", err)
	}
	f := folder(request.Folder)
	changing, err := f.lock(changingLock, lockMode{exclusive: true, wait: true})
	if err != nil {
		return err
	}
	if f.isServing() {
		return changing.Close()
	}
	p, err := open(ctx, f, request.Settings, log)
	if err = errors.Join(err, changing.Close()); err != nil {
		return err
	}
	return p.serve(ctx)
}

// process is a gateway that has bound its addresses and holds servingLock.
type process struct {
	gateway *gateway.Gateway
	folder  folder
	state   state
	serving *os.File
	log     *slog.Logger
}

func open(ctx context.Context, f folder, s Settings, log *slog.Logger) (*process, error) {
	located, err := Locate(s)
	if err != nil {
		return nil, err
	}
	last, _ := f.readState() // there is none the first time
	o := s.options()
	if s.hasConfig() {
		o.Listen, o.AdminListen = located.Config.Listen, located.Config.Admin.Listen
	}
	o.Listen, o.AdminListen = firstFree(o.Listen, last.Listen), firstFree(o.AdminListen, last.AdminListen)
	o.Log, o.LocalToken, o.LocalProxy = log, rand.Text(), true
	g, agentURL, adminURL, err := listen(ctx, o)
	if _, taken := errors.AsType[*net.OpError](err); taken { // since firstFree tried it
		o.Listen, o.AdminListen = freePort, freePort
		g, agentURL, adminURL, err = listen(ctx, o)
	}
	if errors.Is(err, embedded.ErrLocked) {
		return nil, ErrServed
	}
	if err != nil {
		return nil, err
	}
	_, agents, _ := strings.Cut(agentURL, "://")
	_, operators, _ := strings.Cut(adminURL, "://")
	p := &process{gateway: g, folder: f, log: log, state: state{
		Endpoint: Endpoint{AdminURL: admin.Dialable(adminURL, "127.0.0.1"), Token: o.LocalToken},
		Listen:   agents, AdminListen: operators, Fingerprint: located.fingerprint(o.LocalToken),
		ConfigFile: s.ConfigFile, Mode: s.Mode, HadText: s.ConfigYAML != "", HadRedis: !located.Config.Store.Redis.IsZero(),
	}}
	if err = f.writeState(p.state); err == nil {
		p.serving, err = f.lock(servingLock, lockMode{exclusive: true, wait: true})
	}
	if err != nil {
		return nil, errors.Join(err, g.Close())
	}
	log.Info("listening", "agents", agentURL, "admin", adminURL, "pid", os.Getpid())
	return p, nil
}

// firstFree returns the first TCP address that can be bound, or else one for a free port on loopback.
// Proxy variables cannot name a Unix socket.
func firstFree(addresses ...string) string {
	for _, address := range addresses {
		if address == "" || strings.HasPrefix(address, config.UnixPrefix) {
			continue
		}
		if socket, err := net.Listen("tcp", address); err == nil && socket.Close() == nil {
			return address
		}
	}
	return freePort
}

func listen(ctx context.Context, o gateway.Options) (g *gateway.Gateway, agentURL, adminURL string, err error) {
	if g, err = gateway.Open(ctx, o); err != nil {
		return nil, "", "", err
	}
	if agentURL, adminURL, err = g.Listen(); err != nil {
		return nil, "", "", errors.Join(err, g.Close())
	}
	return g, agentURL, adminURL, nil
}

func (p *process) serve(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	served := make(chan error, 1)
	listening, stopListening := context.WithCancel(context.WithoutCancel(ctx))
	defer stopListening()
	go func() { served <- p.gateway.Serve(listening); stop() }()

	// The lock is held until the store has been closed, so that the next user waits for that.
	unused := make(chan *os.File, 1)
	go func() {
		users, _ := p.folder.lock(usersLock, lockMode{exclusive: true, wait: true}) // without its folder nobody can find it either
		unused <- users
	}()
	api := &admin.Client{
		URL: "http://localhost", Token: secret.New(p.state.Token), HTTP: &http.Client{Transport: &inprocess.Transport{Handler: p.gateway.AdminHandler(), Log: p.log}},
	}
	select {
	case users := <-unused:
		defer users.Close()
		awaitApproved(ctx, api)
	case <-ctx.Done():
	}

	changing, _ := p.folder.lock(changingLock, lockMode{exclusive: true, wait: true}) // it must stop even if its folder is gone
	// The last user waits for this lock, so it is left to the end of the process to release it.
	defer runtime.KeepAlive(changing)
	_ = p.serving.Close() // nothing was written
	stopListening()
	err := <-served
	p.state.Waiting = countWaiting(context.WithoutCancel(ctx), api)
	return errors.Join(err, p.gateway.Close(), p.folder.writeState(p.state))
}
