package test

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/test/rig"
)

const withProxy = "proxy: {others: deny}"

// launchRecords returns the records of launches' starts and ends, oldest first.
func launchRecords(t *testing.T, g *rig.Gateway) (records []audit.Record) {
	for line := range strings.Lines(g.Run("audit", "export")) {
		var r audit.Record
		if json.Unmarshal([]byte(line), &r) == nil && r.Operation != nil && r.Launched != nil {
			records = append(records, r)
		}
	}
	return records
}

func TestRunRecordsALaunchAndStopsItsToken(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		tool := rig.NewTool(t, nil)
		config := rig.Config{Store: store, URL: tool.URL, Top: withProxy}
		g := rig.Start(t, config)
		other := g
		if store.Redis != nil {
			other = rig.Start(t, config)
		}
		for i, flags := range [][]string{{"--run", "r1"}, {"--run", "r2", "--no-replay"}} {
			a := workstationOf(t, g).hold(append(flags, "--agent", "bot", "--user", "ann")...)
			bearer := "Authorization: Bearer " + a.env["TOOLGW_TOKEN"]
			rig.Equal(t, "TOOLGW_URL and TOOLGW_RUN", a.env["TOOLGW_URL"]+" "+a.env["TOOLGW_RUN"], g.URL+" "+flags[1])
			wantWithin(t, "a call by proxy", a.call("POST", tool.URL+"/refunds", refund), "201")
			other.Call("POST", "/letters", refund, bearer).WantFresh(201)
			a.exit(7).wantSaid("toolgw runs show " + flags[1])
			rig.Equal(t, "stdout", a.read("stdout"), "ready\n")
			other.Call("POST", "/late", refund, bearer).WantProblem(401, "unauthenticated")
			tool.WantEffects(2 * (i + 1))

			records := launchRecords(t, g)[2*i:]
			began, ended := records[0].Launched, records[1].Launched
			rig.Equal(t, "the start", fmt.Sprint(records[0].Operator, began.Agent, began.User, began.Program, began.End), "oncallbotannsh<nil>")
			rig.Equal(t, "the end", ended.ID+" "+ended.End.String(), began.ID+" exit status 7")
			for _, c := range rig.Rows[audit.Record](g, "calls", "list", "--run", flags[1]) {
				rig.Equal(t, "the call names the launch", c.Launch == began.ID, !began.NoReplay)
			}
		}
		rig.Equal(t, "revocations", g.Run("revocations", "--json"), "")
		rig.Equal(t, "the command line is in the log", strings.Contains(g.Run("audit", "export"), "echo ready"), false)
	})
}

func TestRunKeepsSecretsFromItsCommand(t *testing.T) {
	t.Parallel()
	const config = `{auth: {}, proxy: {}, upstreams: {api: {url: "${SHOP}", headers: {Authorization: "Bearer ${SHOP_CREDENTIAL}"}}},
		admin: {listen: "127.0.0.1:0", operators: {kim: {token: "${KIM}"}}}, listen: "127.0.0.1:0"}`
	secrets := []string{"SHOP_CREDENTIAL=sk_live_0123456789abcdef", "KIM=" + rig.OperatorToken, "COPY=is " + rig.OperatorToken, "TOOLGW_SECRET=" + rig.Secret}
	env := append(secrets, "TOOLGW_CONFIG_YAML="+config, "SHOP=http://127.0.0.1:1", "MODEL_KEY=the-agents-own")
	g := rig.Start(t, rig.Config{URL: "http://127.0.0.1:1", Top: withProxy})
	for _, w := range []*workstation{newWorkstation(t, env...), workstationOf(t, g, env...)} {
		a := w.hold()
		for _, variable := range secrets {
			name, value, _ := strings.Cut(variable, "=")
			rig.Equal(t, "the command has "+name, strings.Contains(a.read("env"), value), false)
		}
		rig.Equal(t, "the gateway's variables", len(regexp.MustCompile(`(?m)^TOOLGW_`).FindAllString(a.read("env"), -1)), 3)
		rig.Equal(t, "other variables", a.env["SHOP"]+" "+a.env["MODEL_KEY"], "http://127.0.0.1:1 the-agents-own")
		a.exit(0).wantSaid("SHOP_CREDENTIAL, KIM, COPY").wantSaid("--run " + a.env["TOOLGW_RUN"])
	}
}

func TestRunReplacesInheritedProxyAndTrust(t *testing.T) {
	t.Parallel()
	site := rig.NewUnstartedTool(t, nil)
	site.StartTLS()
	company := filepath.Join(t.TempDir(), "company.pem")
	rig.Equal(t, "writing", os.WriteFile(company, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: site.Certificate().Raw}), 0o600), nil)
	g := rig.Start(t, rig.Config{URL: site.URL, Top: withProxy})
	a := workstationOf(t, g, "NO_PROXY=*", "no_proxy=localhost", "ALL_PROXY=socks5://127.0.0.1:1", "REQUESTS_CA_BUNDLE="+company).hold("--direct", "grpc.example")

	exceptions := strings.TrimPrefix(g.URL, "http://") + ",grpc.example"
	rig.Equal(t, "the exceptions", fmt.Sprint(a.env["NO_PROXY"], " ", a.env["no_proxy"], a.env["ALL_PROXY"]), exceptions+" "+exceptions)
	bundle, _ := os.ReadFile(a.env["SSL_CERT_FILE"])
	wantWithin(t, "the bundle", string(bundle), g.Run("ca"))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	_, err := site.Certificate().Verify(x509.VerifyOptions{Roots: roots})
	rig.Equal(t, "trusting what was trusted before", err, nil)
	a.exit(0)
	_, err = os.Stat(filepath.Dir(a.env["SSL_CERT_FILE"]))
	rig.Equal(t, "the launch's folder is gone", os.IsNotExist(err), true)
}

func TestRunGoesOnWithoutAProxy(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, rig.Config{URL: rig.NewTool(t, nil).URL})
	a := workstationOf(t, g, "HTTPS_PROXY=http://127.0.0.1:1").hold()
	rig.Equal(t, "the proxy variables", a.env["HTTPS_PROXY"]+a.env["HTTP_PROXY"], "http://127.0.0.1:1")
	g.Call("POST", "/refunds", refund, "Authorization: Bearer "+a.env["TOOLGW_TOKEN"]).WantFresh(201)
	a.exit(0).wantSaid("no forward proxy")
}

func TestRunThatCannotStart(t *testing.T) {
	t.Parallel()
	tool := rig.NewTool(t, nil)
	g := rig.Start(t, rig.Config{URL: tool.URL, Top: withProxy})
	w := workstationOf(t, g)
	running := w.hold("--run", "r1")
	wantWithin(t, "the first call", running.call("GET", tool.URL+"/job", ""), "200")

	script := filepath.Join(t.TempDir(), "agent")
	rig.Equal(t, "writing", os.WriteFile(script, []byte("#!/no/such/interpreter\n"), 0o700), nil)
	for program, reason := range map[string]string{"no-such-agent": "not found", script: "no such file", t.TempDir(): "is a directory"} {
		w.start("run", "--run", "r1", "--", program).wantEnd("exit status 127").wantSaid(reason)
	}
	w.start("run", "--run", "r1", "--token", "wrong", "--", "true").wantEnd("exit status 125").wantSaid("--token")
	w.start("run", "--run", "r1", "--url", "http://127.0.0.1:1", "--", "true").wantEnd("exit status 125").wantSaid("cannot be reached")
	w.start("run", "--run", " r1", "--", "true").wantEnd("exit status 125").wantSaid("white space")
	w.start("run", "--run", "", "--", "true").wantEnd("exit status 1").wantSaid("--run is empty")
	wantWithin(t, "a call of the launch that was running", running.call("POST", tool.URL+"/refunds", refund), "201")
}

func TestALaunchFencesAnEarlierOneThatHasMadeNoCall(t *testing.T) {
	t.Parallel()
	tool := rig.NewTool(t, nil)
	g := rig.Start(t, rig.Config{URL: tool.URL})
	earlier, err := admin.Post[admin.Launch](t.Context(), g.Admin(), "/v1/launches", admin.LaunchRequest{Agent: "agent", Run: "r1"})
	rig.Equal(t, "beginning", err, nil)
	renew := func(key string, started bool) error {
		api := &admin.Client{URL: g.AdminURL, Token: secret.New(key), HTTP: rig.Client}
		_, err := admin.Post[admin.LaunchState](t.Context(), api, "/v1/launches/renew", admin.Renewal{Started: started})
		return err
	}
	rig.Equal(t, "starting", renew(earlier.LeaseKey, true), nil)
	workstationOf(t, g).do("run", "--run", "r1", "--", "true")
	rig.Equal(t, "renewing", renew(earlier.LeaseKey, false), nil)
	g.Call("POST", "/refunds", refund, "Authorization: Bearer "+earlier.Token).WantProblem(403, "revoked")
	wantWithin(t, "a renewal with the agent's token", fmt.Sprint(renew(earlier.Token, false)), "lease_key")
}

func init() {
	stdioRoles["signal-printer"] = func(stdioLedger) error {
		signals := make(chan os.Signal, 16)
		signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2)
		fmt.Println("ready")
		for end := time.After(stdioLifetime); ; {
			select {
			case s := <-signals:
				fmt.Println(s)
			case <-end:
				return nil
			}
		}
	}
}

func TestRunPassesSignalsOnOnce(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, rig.Config{URL: "http://127.0.0.1:1", Top: withProxy})
	w := workstationOf(t, g)
	j := w.start(append([]string{"run"}, newStdioLedger(t).command("signal-printer")...)...).await("stdout", "ready")
	want := "ready\n"
	for _, s := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1} {
		// A stopped toolgw cannot pass the group's signal on so soon that the two would count as one.
		rig.Equal(t, "stopping", j.cmd.Process.Signal(syscall.SIGSTOP), nil)
		j.signalGroup(s)
		want += s.String() + "\n"
		j.await("stdout", want)
		rig.Equal(t, "continuing", j.cmd.Process.Signal(syscall.SIGCONT), nil)
		for range 2 { // after the second, toolgw has surely dealt with the group's signal
			rig.Equal(t, "signalling", j.cmd.Process.Signal(syscall.SIGUSR2), nil)
			want += syscall.SIGUSR2.String() + "\n"
			j.await("stdout", want)
		}
		rig.Equal(t, "signalling", j.cmd.Process.Signal(s), nil)
		want += s.String() + "\n"
		j.await("stdout", want)
	}
	rig.Equal(t, "the signals", j.read("stdout"), want)

	for name, how := range map[string]string{"KILL": "killed", "INT": "interrupt", "USR1": "user defined signal 1"} {
		w.start("run", "--", "sh", "-c", "kill -"+name+" $$").wantEnd("signal: " + how)
		records := launchRecords(t, g)
		rig.Equal(t, "the recorded end", records[len(records)-1].Launched.End.String(), "killed by SIG"+name)
	}
}
