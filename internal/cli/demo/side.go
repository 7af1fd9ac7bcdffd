package demo

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/toolgw/toolgw/gateway"
	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/ops/admin"
)

// requestTime is the time-out of each request.
const requestTime = 30 * time.Second

// gatewayConfig is the demo's config. addGateway fills in the words that begin with @. The config's
// own ${NAME} is not used, because that would read the user's environment.
const gatewayConfig = `
listen: 127.0.0.1:0
admin:
  listen: 127.0.0.1:0
  operators:
    oncall: {token: "@OPERATOR_TOKEN"}
auth: {}
upstreams:
  model:
    url: "@MODEL_URL"
  payments:
    url: "@API_URL"
    headers: {Authorization: "Bearer @API_KEY"}
    hold: 20s
    tools:
      refund:
        match: POST /refunds
        limits: [{per: agent, window: 24h, max: 500, cost: args.amount}]
        undo: {request: "DELETE /refunds/{{ result.id }}"}
      send_draft:
        match: POST /draft/send
        hold: 0
        approval: {watch: {request: GET /draft}}
      balance:
        match: GET /balance
        retries: 0
        breaker: {failures: 3, cooldown: 1m}
        fallback: [{stale: 5m}]
`

// A side is one column of the demo: a payments API and a model of its own, with or without a
// gateway in front of them.
type side struct {
	api   *payments
	model *model
	// url and modelURL are the base URLs at which agents call the two.
	url, modelURL string
	client        *http.Client
	// operator is nil on the side without toolgw.
	operator *admin.Client

	// calls counts what the agents sent, and credentials is what they sent it with.
	calls       atomic.Int64
	credentials []string

	cleanups []func() error
}

func openSide() (*side, error) {
	// The client uses no proxy. It keeps no connections either, because net/http may resend a call
	// by itself if a reused connection breaks.
	client := &http.Client{Timeout: requestTime, Transport: &http.Transport{DisableKeepAlives: true}}
	s := &side{api: &payments{key: rand.Text()}, model: &model{}, client: client}
	var errAPI, errModel error
	s.url, errAPI = s.serve(s.api)
	s.modelURL, errModel = s.serve(s.model)
	if err := cmp.Or(errAPI, errModel); err != nil {
		return nil, errors.Join(fmt.Errorf("starting the sample services: %w", err), s.close())
	}
	return s, nil
}

// serve serves a handler on loopback until the side is closed, and returns its URL.
func (s *side) serve(handler http.Handler) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: requestTime}
	go func() { _ = server.Serve(listener) }() // until server.Close
	s.cleanups = append(s.cleanups, server.Close)
	return "http://" + listener.Addr().String(), nil
}

// addGateway puts a gateway, with its store in a temporary folder, in front of the API and the model.
func (s *side) addGateway(ctx context.Context, config string) error {
	dir, err := os.MkdirTemp("", "toolgw-demo-")
	if err != nil {
		return err
	}
	s.cleanups = append(s.cleanups, func() error { return os.RemoveAll(dir) })

	file, token := filepath.Join(dir, "toolgw.yaml"), rand.Text()
	config = strings.NewReplacer("@OPERATOR_TOKEN", token, "@API_URL", s.url, "@MODEL_URL", s.modelURL, "@API_KEY", s.api.key).Replace(config)
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		return err
	}
	g, err := gateway.Open(ctx, gateway.Options{ConfigFile: file, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	s.cleanups = append(s.cleanups, g.Close)

	agentURL, adminURL, err := g.Listen()
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	served := make(chan error, 1)
	go func() { served <- g.Serve(ctx) }()
	s.cleanups = append(s.cleanups, func() error { stop(); return <-served })

	s.url, s.modelURL = agentURL+"/payments", agentURL+"/model"
	s.operator = &admin.Client{URL: adminURL, Token: secret.New(token), HTTP: s.client}
	return nil
}

func (s *side) close() (err error) {
	for i := len(s.cleanups) - 1; i >= 0; i-- {
		err = errors.Join(err, s.cleanups[i]())
	}
	return err
}

// newAgent gives an agent a token of its own, or without toolgw the API's key.
func (s *side) newAgent(ctx context.Context, name string) (*agent, error) {
	if s.operator == nil {
		return &agent{side: s, credential: s.api.key}, nil
	}
	token, err := admin.Post[admin.Token](ctx, s.operator, "/v1/tokens", admin.TokenRequest{Agent: name})
	return s.agentWith(token.Token), err
}

// launchAgent is like newAgent, but begins a launch of a run, as `toolgw run` does. The launch is
// over before its token needs renewing.
func (s *side) launchAgent(ctx context.Context, name, run string) (*agent, error) {
	if s.operator == nil {
		return s.newAgent(ctx, name)
	}
	launch, err := admin.Post[admin.Launch](ctx, s.operator, "/v1/launches", admin.LaunchRequest{Agent: name, Run: run})
	return s.agentWith(launch.Token), err
}

func (s *side) agentWith(token string) *agent {
	s.credentials = append(s.credentials, token)
	return &agent{side: s, credential: token}
}
