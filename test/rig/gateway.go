package rig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/ops/admin"
)

// The credentials of every gateway whose config the rig writes.
const (
	Secret        = "rig-gateway-secret-0123456789abcdef"
	Issuer        = "https://idp.example"
	JWTSecret     = "rig-jwt-secret-0123456789abcdef0123"
	OperatorToken = "rig-operator-token-0123456789"
)

// QuickExit is an environment variable for a toolgw that may have the race detector, which
// otherwise sleeps for a second before the process exits.
const QuickExit = "GORACE=atexit_sleep_ms=0"

// Config describes a gateway with an upstream named api, mounted at /api.
type Config struct {
	Store Store
	URL   string
	// Upstream holds more settings of the upstream, written as the inside of a YAML flow
	// mapping: `retries: 0, hold: 1s`.
	Upstream string
	// Top holds more top-level settings, as YAML. A key that appears here, such as store,
	// replaces the rig's default for that key.
	Top string
}

func (c Config) yaml() string {
	store := "dir: data"
	if c.Store.Redis != nil {
		store = fmt.Sprintf("redis: %q", c.Store.Redis.URL)
	}
	upstream := strings.Join(strings.Fields(c.Upstream), " ")
	if c.URL != "" {
		upstream = fmt.Sprintf("url: %q, %s", c.URL, upstream)
	}
	text := c.Top + "\n"
	if c.Store.Postgres != nil {
		text += fmt.Sprintf("history: {postgres: %q}\n", c.Store.Postgres.URL)
	}
	for _, line := range []string{
		"listen: 127.0.0.1:0",
		"secret: " + Secret,
		fmt.Sprintf(`admin: {listen: "127.0.0.1:0", operators: {oncall: {token: %s}}}`, OperatorToken),
		fmt.Sprintf("auth: {jwt: [{issuer: %q, audience: toolgw, hmac_secret: %s}]}", Issuer, JWTSecret),
		fmt.Sprintf("store: {%s, lease: 1s}", store),
		fmt.Sprintf("upstreams: {api: {%s}}", strings.TrimSuffix(upstream, ", ")),
	} {
		if key, _, _ := strings.Cut(line, ":"); !strings.Contains("\n"+c.Top, "\n"+key+":") {
			text += line + "\n"
		}
	}
	return text
}

// Gateway is one `toolgw serve` process. Its URLs change when it restarts.
type Gateway struct {
	URL, AdminURL string
	// Dir is its working folder, which holds toolgw.yaml.
	Dir string
	// Env is added to the environment of the gateway and of its commands.
	Env []string

	t       testing.TB
	args    []string
	process *exec.Cmd
	exited  chan struct{}
}

// Start runs a gateway until the test ends.
func Start(t testing.TB, c Config) *Gateway {
	t.Helper()
	g := New(t, "--config", "toolgw.yaml")
	g.Configure(c)
	g.Start()
	return g
}

// New returns a gateway that is not yet started. args are the arguments of `toolgw serve`. At
// the end of the test the gateway is killed, and a race or a panic in its log fails the test.
func New(t testing.TB, args ...string) *Gateway {
	g := &Gateway{t: t, Dir: t.TempDir(), args: args}
	t.Cleanup(func() {
		g.Stop(os.Kill)
		if log := g.Log(); strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic") {
			t.Errorf("the gateway's log shows a race or a panic")
		}
		if t.Failed() {
			t.Logf("the gateway's log:\n%s", g.Log())
		}
	})
	return g
}

// Configure writes toolgw.yaml.
func (g *Gateway) Configure(c Config) { g.WriteFile("toolgw.yaml", c.yaml()) }

// WriteFile writes a file in the gateway's folder.
func (g *Gateway) WriteFile(name, text string) {
	g.t.Helper()
	if err := os.WriteFile(filepath.Join(g.Dir, name), []byte(text), 0o600); err != nil {
		g.t.Fatal(err)
	}
}

var listening = regexp.MustCompile(`listening\W+agents\W+([^\s"]+)\W+admin\W+([^\s"]+)"?}?\n`)

// Start starts the process and waits until it listens. A stopped gateway can be started again.
func (g *Gateway) Start() {
	g.t.Helper()
	before := len(g.Log())
	log, err := os.OpenFile(filepath.Join(g.Dir, "process.log"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		g.t.Fatal(err)
	}
	defer log.Close()
	process, exited := g.command(context.Background(), append([]string{"serve"}, g.args...)), make(chan struct{})
	process.Stdout, process.Stderr = log, log
	if err := process.Start(); err != nil {
		g.t.Fatal(err)
	}
	g.process, g.exited = process, exited
	go func() { _ = process.Wait(); close(exited) }()

	Until(g.t, "the gateway listens", func() bool {
		select {
		case <-exited:
			g.t.Fatal("the gateway exited")
		default:
		}
		urls := listening.FindStringSubmatch(g.Log()[before:])
		if urls != nil {
			g.URL, g.AdminURL = urls[1], urls[2]
		}
		return urls != nil
	})
}

func (g *Gateway) command(ctx context.Context, args []string) *exec.Cmd {
	program := CommandBinary()
	if len(args) > 0 && args[0] == "serve" {
		program = Binary()
	}
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = g.Dir
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "TOOLGW_") })
	cmd.Env = append(append(cmd.Env, QuickExit), g.Env...)
	return cmd
}

// Pid returns the id of the running process.
func (g *Gateway) Pid() int { return g.process.Process.Pid }

// Signal sends a signal and does not wait.
func (g *Gateway) Signal(signal os.Signal) { _ = g.process.Process.Signal(signal) }

// Stop sends a signal, waits for the process to end, and returns its exit code.
func (g *Gateway) Stop(signal os.Signal) int {
	g.t.Helper()
	if g.process == nil {
		return 0
	}
	g.Signal(signal)
	Receive(g.t, "the gateway to exit", g.exited)
	return g.process.ProcessState.ExitCode()
}

// Crash kills the process and starts it again.
func (g *Gateway) Crash() {
	g.t.Helper()
	g.Stop(os.Kill)
	g.Start()
}

// Log returns all that the gateway has printed.
func (g *Gateway) Log() string {
	text, _ := os.ReadFile(filepath.Join(g.Dir, "process.log")) // The file does not exist before the first start.
	return string(text)
}

// Admin returns a client of the admin API that acts as the operator "oncall".
func (g *Gateway) Admin() *admin.Client {
	return &admin.Client{URL: g.AdminURL, Token: secret.New(OperatorToken), HTTP: Client}
}

// Try runs a toolgw command as the operator "oncall", and returns its standard output. If the
// command fails, the error includes its standard error.
func (g *Gateway) Try(args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	cmd := g.command(ctx, args)
	// These come first, so that g.Env can override them.
	cmd.Env = append([]string{"TOOLGW_ADMIN=" + g.AdminURL, "TOOLGW_ADMIN_TOKEN=" + OperatorToken}, cmd.Env...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = errors.Join(err, errors.New(stderr.String()))
	}
	return string(out), err
}

// Run is like Try, but fails the test if the command fails.
func (g *Gateway) Run(args ...string) string {
	g.t.Helper()
	out, err := g.Try(args...)
	if err != nil {
		g.t.Fatalf("toolgw %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return out
}

// Rows runs a command with --json and decodes its lines.
func Rows[T any](g *Gateway, args ...string) []T {
	g.t.Helper()
	var rows []T
	for line := range strings.Lines(g.Run(append(args, "--json")...)) {
		var row T
		if err := json.Unmarshal([]byte(line), &row); err != nil {
			g.t.Fatalf("%v in %s", err, line)
		}
		rows = append(rows, row)
	}
	return rows
}
