//go:build everyday

package everyday

import (
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/toolgw/toolgw/test/rig"
)

// A client is a program that makes one write at an HTTPS URL, and knows nothing of proxies.
type client struct {
	name string
	// script is a shell command that finds the URL in $1.
	script string
	// upstream holds more settings of the gateway's upstream.
	upstream string
	// start returns the service, and a function that asks it how many writes it has carried out.
	start func(t *testing.T, dir string) (http.Handler, func() int)
	// looksFirst is set if the client asks whether its write has happened before it tries again.
	looksFirst bool
}

const ship = `AWS_DEFAULT_REGION=eu-west-1 AWS_ACCESS_KEY_ID=AKIAEVERYDAY AWS_SECRET_ACCESS_KEY=everyday python "$CLIENTS/ship.py" "$1"`

var clients = []client{
	{name: "curl", start: startLedger, script: `curl -sS --fail-with-body --json '{"order": "ord_17", "amount": 40}' "$1/refunds"`},
	{name: "git", start: startGit, script: `git -C work push "$1/shop.git" HEAD:refs/heads/main`, looksFirst: true},
	{name: "fetch", start: startLedger, script: `node "$CLIENTS/refund.mjs" "$1"`},
	{name: "httpx", start: startLedger, script: `python "$CLIENTS/refund.py" "$1"`},
	{name: "boto3", start: startQueue, script: ship},
	{name: "boto3 whose requests the gateway signs", start: startQueue, script: ship,
		upstream: "sigv4: {service: sqs, region: eu-west-1, access_key_id: AKIAGATEWAY, secret_access_key: the-gateways-own-key}"},
}

func TestClientsOfTheForwardProxy(t *testing.T) {
	for _, c := range clients {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			if !c.looksFirst {
				t.Run("with no gateway", c.doubles)
			}
			t.Run("an answer is lost behind the gateway", c.actsOnceUnknowingly)
			t.Run("an answer is lost in front of it", c.actsOnceAndStops)
		})
	}
}

// doubles shows that the count can see a duplicate.
func (c client) doubles(t *testing.T) {
	s := c.startSite(t)
	s.onFirstWrite(func() { panic(http.ErrAbortHandler) })
	trust := `export SSL_CERT_FILE=site.pem CURL_CA_BUNDLE=site.pem AWS_CA_BUNDLE=site.pem NODE_EXTRA_CA_CERTS=site.pem`
	must(t, c.try(t, s, trust, s.URL, 2))
	rig.Equal(t, "writes", s.count(), 2)
}

func (c client) actsOnceUnknowingly(t *testing.T) {
	s := c.startSite(t)
	s.onFirstWrite(func() { panic(http.ErrAbortHandler) })
	g := c.startGateway(t, s)
	err := c.try(t, s, proxySettings(t, g, g.URL), s.named(), 2)
	if !c.looksFirst && (err == nil || !strings.Contains(err.Error(), "may or may not")) {
		t.Errorf("the client was not told that the outcome is unknown: %v", err)
	}
	rig.Equal(t, "writes", s.count(), 1)
}

func (c client) actsOnceAndStops(t *testing.T) {
	s := c.startSite(t)
	g := c.startGateway(t, s)
	wire := startWire(t, strings.TrimPrefix(g.URL, "http://"))
	s.onFirstWrite(wire.cut)
	settings := proxySettings(t, g, "http://"+wire.address)
	must(t, c.try(t, s, settings, s.named(), 2))
	rig.Equal(t, "answers lost", wire.cuts.Load(), 1)
	rig.Equal(t, "writes", s.count(), 1)

	g.Run("revoke", "agent", "support-bot")
	before := s.requests.Load()
	err := c.try(t, s, settings, s.named(), 1)
	if err == nil || !regexp.MustCompile(`revoked|403`).MatchString(err.Error()) {
		t.Errorf("the client was not told of its revocation: %v", err)
	}
	rig.Equal(t, "requests after the revocation", s.requests.Load(), before)
}

// try runs the client after the shell commands in settings, until it succeeds or has had its tries.
func (c client) try(t *testing.T, s *site, settings, address string, tries int) (err error) {
	programs, err := filepath.Abs("clients")
	must(t, err)
	for range tries {
		cmd := command(t, s.dir, "sh", "-ec", settings+"\n"+c.script, "sh", address)
		cmd.Env = append(cmd.Env, "CLIENTS="+programs)
		var out []byte
		if out, err = cmd.CombinedOutput(); err == nil {
			return nil
		}
		err = fmt.Errorf("%w: %s", err, out)
	}
	return err
}

func (c client) startGateway(t *testing.T, s *site) *rig.Gateway {
	// The site's certificate is that of package httptest, which is for example.com.
	return rig.Start(t, rig.Config{URL: s.named(), Top: "proxy: {others: deny}",
		Upstream: fmt.Sprintf("tls: {ca_file: %q, server_name: example.com}, %s", filepath.Join(s.dir, "site.pem"), c.upstream)})
}

var documentedSettings = regexp.MustCompile("(?s)```sh\n([^`]*HTTPS_PROXY[^`]*)```")

// proxySettings runs the shell commands that the docs give, and returns the variables that they
// export, as shell commands.
func proxySettings(t *testing.T, g *rig.Gateway, proxy string) string {
	page, err := os.ReadFile("../../docs/agents.md")
	must(t, err)
	commands := strings.ReplaceAll(documentedSettings.FindStringSubmatch(string(page))[1], "127.0.0.1:8080", strings.TrimPrefix(proxy, "http://"))
	cmd := command(t, t.TempDir(), "sh", "-ec", `toolgw() { TOOLGW_ADMIN=$admin TOOLGW_ADMIN_TOKEN=$operator "$program" "$@"; }
		program=$1 admin=$2 operator=$3
		`+commands+"\nunset PWD; export -p", "sh", rig.CommandBinary(), g.AdminURL, rig.OperatorToken)
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	must(t, err)
	return string(out)
}

// A site serves a client's service over HTTPS.
type site struct {
	*httptest.Server
	// dir is the client's working folder. It holds the site's certificate, as site.pem.
	dir      string
	count    func() int
	requests atomic.Int32
	// fault is called once, when a write has been carried out and its answer is about to be sent.
	fault atomic.Pointer[func()]
}

func (c client) startSite(t *testing.T) *site {
	s := &site{dir: t.TempDir()}
	var service http.Handler
	service, s.count = c.start(t, s.dir)
	s.serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		answer := httptest.NewRecorder()
		service.ServeHTTP(answer, r)
		if r.Method != http.MethodGet {
			if fault := s.fault.Swap(nil); fault != nil {
				(*fault)()
			}
		}
		for name, values := range answer.Header() {
			w.Header()[name] = values
		}
		w.WriteHeader(answer.Code)
		_, _ = answer.Body.WriteTo(w)
	}))
	return s
}

func (s *site) serve(t *testing.T, handler http.Handler) {
	s.Server = httptest.NewTLSServer(handler)
	t.Cleanup(s.Close)
	writeFile(t, filepath.Join(s.dir, "site.pem"), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw})))
}

func (s *site) onFirstWrite(fault func()) { s.fault.Store(&fault) }

// named returns the site's URL with a name for its host, as real URLs have.
func (s *site) named() string { return strings.Replace(s.URL, "127.0.0.1", "localhost", 1) }

func startLedger(t *testing.T, _ string) (http.Handler, func() int) {
	tool := rig.NewTool(t, nil)
	return tool.Config.Handler, func() int { return len(tool.Effects()) }
}

// startGit serves an empty repository with git's own server, and makes a working copy with one commit.
func startGit(t *testing.T, dir string) (http.Handler, func() int) {
	out, err := command(t, dir, "sh", "-ec", `git init -q --bare shop.git
		git -C shop.git config http.receivepack true
		git -C shop.git config core.logAllRefUpdates true
		git init -q work
		git -C work -c user.name=Agent -c user.email=agent@example.com commit -q --allow-empty -m "Start the shop"`).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	git, err := exec.LookPath("git")
	must(t, err)
	server := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"}}
	return server, func() int {
		updates, _ := os.ReadFile(filepath.Join(dir, "shop.git/logs/refs/heads/main")) // there is none before the first push
		return strings.Count(string(updates), "\n")
	}
}

func startQueue(t *testing.T, _ string) (http.Handler, func() int) {
	moto := startMoto(t)
	queue := awsWork("send", moto)
	queue.count(t) // it creates the queue
	target, err := url.Parse(moto)
	must(t, err)
	return httputil.NewSingleHostReverseProxy(target), func() int { return queue.count(t) }
}

// A wire carries TCP connections to an address, and can break them all.
type wire struct {
	address string
	open    chan net.Conn
	cuts    atomic.Int32
}

func startWire(t *testing.T, to string) *wire {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	w := &wire{address: listener.Addr().String(), open: make(chan net.Conn, 100)}
	t.Cleanup(func() { _ = listener.Close(); w.cut() })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			w.open <- near
			if far, err := net.Dial("tcp", to); err == nil {
				go func() { _, _ = io.Copy(near, far); _ = near.Close() }()
				go func() { _, _ = io.Copy(far, near); _ = far.Close() }()
			}
		}
	}()
	return w
}

func (w *wire) cut() {
	w.cuts.Add(1)
	for len(w.open) > 0 {
		_ = (<-w.open).Close()
	}
}
