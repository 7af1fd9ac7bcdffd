package test

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/test/rig"
)

func exportedRecords(t *testing.T, export string, kind audit.Type) (records []audit.Record) {
	t.Helper()
	for line := range strings.Lines(export) {
		var record audit.Record
		if err := json.Unmarshal([]byte(line), &record); err != nil {
			t.Fatalf("%v in %s", err, line)
		}
		if record.Type == kind {
			records = append(records, record)
		}
	}
	return records
}

// filesWritten returns the contents of all the files in a gateway's folder, except its config.
func filesWritten(t *testing.T, g *rig.Gateway) map[string]string {
	t.Helper()
	files, dir := map[string]string{}, os.DirFS(g.Dir)
	err := fs.WalkDir(dir, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || path == "toolgw.yaml" {
			return err
		}
		content, err := fs.ReadFile(dir, path)
		files[path] = string(content)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func TestSecretsReachNoLogAndFactsRemain(t *testing.T) {
	t.Parallel()
	planted := map[string]string{"gateway secret": rig.Secret, "JWT secret": rig.JWTSecret, "operator token": rig.OperatorToken}
	plant := func(carrier string) string {
		planted[carrier] = rand.Text()
		return planted[carrier]
	}
	tool := rig.NewTool(t, func(w http.ResponseWriter, _ *http.Request, entry rig.Request) {
		w.WriteHeader(http.StatusBadRequest)
		_, _ = fmt.Fprintln(w, "cannot serve", entry.URI, entry.Header.Values("X-Tenant"), entry.Header.Values("X-Api-Key"))
	})
	g := rig.Start(t, rig.Config{URL: tool.URL, Top: "audit: {file: audit.jsonl}", Upstream: fmt.Sprintf(
		`retries: 0, headers: {X-Tenant: %s}, redact: [query.note, headers.x-note], unlisted: allow,
		tools: {json: {match: /json, redact: args.customer.address}, result: {match: /result, redact: result.diagnosis}}`, plant("config"))})
	planted["agent token"], planted["card"] = rig.Token("bot"), "4242"+"424242424242"
	planted["token pattern"] = "gh" + "p_" + (rand.Text() + rand.Text())[:36]

	g.Call("GET", "/q?order=fact_query&api_key="+plant("query")+"&note="+plant("query path"), "",
		"Authorization: Bearer "+planted["agent token"], "X-Api-Key: "+plant("header"), "Cookie: s="+plant("cookie"), "X-Note: "+plant("header path"))
	g.Call("GET", "/own", "", "Toolgw-Token: "+planted["agent token"], "Authorization: Bearer "+plant("forwarded credential"))
	g.Call("GET", "/denied", "", "Authorization: Bearer "+plant("bad credential")).WantProblem(401, "unauthenticated")
	g.Call("POST", "/json", fmt.Sprintf(`{"order":"fact_json","amount":4017,"max_tokens":512,"auth":[{"password":%q}],"customer":{"address":%q},"memo":%q}`,
		plant("JSON"), plant("args path"), "card "+planted["card"]))
	g.Call("POST", "/form", "order=fact_form&client_secret="+plant("form"), "Content-Type: application/x-www-form-urlencoded")
	g.Call("POST", "/text", "fact_text uses "+planted["token pattern"]+" and password="+plant("text"), "Content-Type: text/plain")
	g.Call("POST", "/gzip", gzipText(`{"order":"fact_gzip","api_key":"`+plant("gzip")+`"}`), "Content-Encoding: gzip")
	g.Call("POST", "/malformed", `{"password":"`+plant("malformed")+`",`).WantFresh(400)

	for path, c := range map[string]struct{ head, body string }{
		"/result": {"Content-Type: application/json", fmt.Sprintf(`{"id":"fact_result","access_token":%q,"diagnosis":%q}`, plant("result"), plant("result path"))},
		"/packed": {"Content-Type: application/json\r\nContent-Encoding: gzip", gzipText(`{"id":"fact_packed","secret":"` + plant("gzip result") + `"}`)},
		"/stream": {"Content-Type: text/event-stream", `data: {"id":"fact_stream","refresh_token":"` + plant("stream") + "\"}\n\n"},
		"/stray":  {"Content-Length: 0", planted["config"]},
		"/garble": {"no header but " + planted["config"], ""},
	} {
		tool.Answer(func(w http.ResponseWriter, _ *http.Request, _ rig.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n"+c.head+"\r\n\r\n"+c.body)
			_ = conn.Close()
		})
		if reply := g.Call("POST", path, refund); path != "/stray" && path != "/garble" {
			rig.Equal(t, "what the agent gets from "+path, reply.Body, c.body)
		} else { // A large request uses http.Transport, which logs stray bytes from the tool.
			g.Call("POST", path+"/large", refund+strings.Repeat(" ", 64<<10))
		}
	}
	rig.Until(t, "the stray bytes are noticed", func() bool { return strings.Contains(g.Log(), "Unsolicited") })
	g.Run("revoke", "agent", "other", "--reason", "fact_reason: leaked "+planted["token pattern"])

	export, revocations := g.Run("audit", "export"), g.Run("revocations", "--json")
	rig.Equal(t, "the exit code", g.Stop(syscall.SIGTERM), 0)
	places := filesWritten(t, g)
	places["the export"], places["the revocations"] = export, revocations
	for place, text := range places {
		for carrier, secret := range planted {
			if strings.Contains(text, secret) {
				t.Errorf("%s holds the secret in: %s", place, carrier)
			}
		}
		if strings.HasPrefix(place, "data/") && strings.Contains(text, "fact_result") {
			t.Errorf("%s holds a result that is not encrypted", place)
		}
	}
	for _, place := range []string{"the export", "audit.jsonl"} {
		wantText(t, place, places[place], "fact_query", "fact_json", `"amount":4017`, `"max_tokens":512`, "fact_form", "fact_text",
			"fact_gzip", "fact_result", "fact_packed", "fact_stream", "fact_reason", "cannot serve /q?order=fact_query")
	}
}

func TestTheIntentOfAWriteSurvivesACrash(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		held, _ := rig.Held(t)
		tool := rig.NewTool(t, nil)
		g := rig.Start(t, rig.Config{Store: store, URL: tool.URL, Top: "audit: {file: audit.jsonl}"})
		answered := g.Call("POST", "/orders", `{}`).WantFresh(201)
		tool.Answer(held)
		g.Begin("POST", "/refunds", refund, key, "Toolgw-Run: run-1", "Toolgw-Model: m-1")
		tool.AwaitRequests(2)
		g.Crash()

		export := g.Run("audit", "export")
		calls, intents := exportedRecords(t, export, audit.TypeCall), exportedRecords(t, export, audit.TypeIntent)
		// If the dead gateway's lease ends during the export, the pending intent is followed by the unknown one.
		intents = slices.CompactFunc(intents, func(a, b audit.Record) bool { return a.ID == b.ID && a.Outcome != b.Outcome })
		if len(calls) != 1 || len(intents) != 1 {
			t.Fatalf("want one call and one intent in:\n%s", export)
		}
		rig.Equal(t, "the answered call", calls[0].CallID, answered.CallID())
		i := intents[0]
		rig.Equal(t, "the intent", fmt.Sprintln(i.Agent, i.Run, i.Model, i.Path, string(i.Args)), fmt.Sprintln("bot run-1 m-1 /refunds", refund))

		g.WriteFile("export.jsonl", export)
		wantText(t, "the verdict", g.Run("audit", "verify"), "the store verifies")
		wantText(t, "the verdict", g.Run("audit", "verify", "export.jsonl"), "export.jsonl verifies")
	})
}

func TestVerifyOfflineCatchesTampering(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, rig.Config{URL: rig.NewTool(t, nil).URL, Top: "audit: {file: audit.jsonl}"})
	for i := range 4 {
		g.Call("POST", "/refunds", fmt.Sprintf(`{"amount":%d}`, 40+i)).WantFresh(201)
	}
	export, publicKey := g.Run("audit", "export"), strings.TrimSpace(g.Run("audit", "key"))
	g.Stop(syscall.SIGTERM)
	g.AdminURL = "http://127.0.0.1:0" // Another test's gateway, which has the same key, may take the freed port.

	g.WriteFile("export.jsonl", export)
	wantText(t, "the verdict", g.Run("audit", "verify", "export.jsonl", "--public-key", publicKey), "verifies: 4 records in 1 chain")
	wantCommandFails(t, g, "no --public-key was given", "audit", "verify", "export.jsonl")
	wantCommandFails(t, g, "does not verify", "audit", "verify", "export.jsonl", "--public-key", "ed25519:"+strings.Repeat("B", 42)+"A=")

	lines := slices.Collect(strings.Lines(export))
	at := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, `"amount":41`) })
	for name, tampered := range map[string][]string{
		"edited":    {strings.Replace(export, `"amount":41`, `"amount":14`, 1)},
		"removed":   slices.Concat(lines[:at], lines[at+1:]),
		"doubled":   slices.Concat(lines[:at+1], lines[at:]),
		"reordered": slices.Concat(lines[:at], lines[at+1:at+2], lines[at:at+1], lines[at+2:]),
		"truncated": lines[:at+1],
		"beheaded":  lines[at:],
		"emptied":   nil,
	} {
		g.WriteFile(name, strings.Join(tampered, ""))
		wantCommandFails(t, g, name+" does not verify", "audit", "verify", name, "--public-key", publicKey)
	}

	g.WriteFile("torn.jsonl", filesWritten(t, g)["audit.jsonl"]+lines[at][:60])
	wantText(t, "the verdict on a torn copy", g.Run("audit", "verify", "torn.jsonl", "--public-key", publicKey),
		"verifies: 4 records", "not an export", "1 unsigned line")
}

func TestServeOutlivesTheReaderOfItsAuditLog(t *testing.T) {
	t.Parallel()
	g := rig.New(t)
	g.Configure(rig.Config{URL: rig.NewTool(t, nil).URL, Top: `audit: {file: "-"}`})
	serve := exec.CommandContext(t.Context(), rig.Binary(), "serve", "--config", filepath.Join(g.Dir, "toolgw.yaml"))
	stdout, _ := serve.StdoutPipe()
	stderr, _ := serve.StderrPipe()
	if err := serve.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = serve.Wait() })
	await := func(from *bufio.Reader, pattern string) []string {
		for wanted := regexp.MustCompile(pattern); ; {
			line, err := from.ReadString('\n')
			if err != nil {
				t.Fatalf("the gateway ended before it printed %s", pattern)
			}
			if found := wanted.FindStringSubmatch(line); found != nil {
				return found
			}
		}
	}
	log := bufio.NewReader(stderr)
	g.URL = await(log, `agents=(\S+)`)[1]
	await(bufio.NewReader(stdout), g.Call("POST", "/first", refund).WantFresh(201).CallID())

	_ = stdout.Close()
	g.Call("POST", "/second", refund).WantFresh(201)
	await(log, "audit file is missing records")
	g.Call("POST", "/third", refund).WantFresh(201)
}
