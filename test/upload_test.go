package test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgw/toolgw/test/rig"
)

const (
	// smallBodies makes the gateway keep a body of over 100 KiB on disk.
	smallBodies = "requests: {max_body: 100KiB, max_upload: 1MiB}\n"
	asZip       = "Content-Type: application/zip"
	asForm      = "Content-Type: application/x-www-form-urlencoded"
)

var upload = strings.Repeat("0123456789", 30_000)

// filler returns a body for tests that send many megabytes and care only for the size. It
// has no digits: the gateway would read those as one JSON number, and stop at many of them
// in its search for a mask in hex. Both are slow under the race detector.
func filler(size int) string { return strings.Repeat("~", size) }

// multipartOf returns a body with a field and a file, and its Content-Type.
func multipartOf(kind, boundary, field, file string) (body, header string) {
	return fmt.Sprintf("--%[1]s\r\nContent-Disposition: form-data; name=%[2]q\r\n\r\nhunter2-plant\r\n"+
			"--%[1]s\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a.bin\"\r\n\r\n%[3]s\r\n--%[1]s--\r\n", boundary, field, file),
		"Content-Type: multipart/" + kind + "; boundary=" + boundary
}

func gzipAt(text string, second int64) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	w.ModTime = time.Unix(second, 0)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return packed.String()
}

func TestBodiesThatNoPolicyReadsPassAsBytes(t *testing.T) {
	t.Parallel()
	tool := rig.NewTool(t, nil)
	g := rig.Start(t, rig.Config{URL: tool.URL, Top: smallBodies})

	for name, c := range map[string]struct{ body, header string }{
		"lines":     {"{\"a\":1}\n{\"a\":2}\n", "Content-Type: application/json"},
		"deep":      {strings.Repeat("[", 20_000), "Content-Type: application/json"},
		"multipart": {"--b\r\n\r\nx", "Content-Type: multipart/form-data; boundary=b"},
		"not-gzip":  {refund, "Content-Encoding: gzip"},
		"coding":    {"12345", "Content-Encoding: snappy"},
		"inflating": {gzipText(strings.Repeat(" ", 2<<20)), "Content-Encoding: gzip"},
		"large":     {upload, asZip},
		"large-lie": {upload, "Content-Encoding: br"},
	} {
		t.Run(name, func(t *testing.T) {
			first := g.Call("POST", "/"+name, c.body, c.header).WantFresh(201)
			rig.Equal(t, "the body is whole", latestRequest(tool).Body == c.body, true)
			g.Call("POST", "/"+name, c.body, c.header).WantReplayOf(first)
			g.Call("POST", "/"+name, c.body+"x", c.header).WantFresh(201)
		})
	}

	t.Run("a retry that is spelled anew", func(t *testing.T) {
		first := g.Call("POST", "/chunks", upload, asZip).WantFresh(201)
		chunked := g.Request(t.Context(), "POST", "/chunks", upload, asZip)
		chunked.ContentLength = -1
		rig.Send(t, chunked).WantReplayOf(first)
		for second := range int64(2) {
			g.Call("POST", "/chunks", gzipAt(upload, second+1), asZip, "Content-Encoding: gzip").WantReplayOf(first)
		}
		for _, kind := range []string{"form-data", "related"} {
			send := func(boundary, file string) rig.Reply {
				body, header := multipartOf(kind, boundary, "password", file)
				return g.Call("POST", "/"+kind, body, header)
			}
			for _, file := range []string{"small", upload} {
				first := send("first", file).WantFresh(201)
				send("the-second", file).WantReplayOf(first)
				send("----=_Part_0_111.1", file).WantReplayOf(first)
				send("first", file+"x").WantFresh(201)
			}
		}
	})

	t.Run("nothing is guessed of a body that was not parsed", func(t *testing.T) {
		for _, c := range []struct{ method, body string }{
			{"POST", `{"sql":"INSERT INTO t VALUES ('` + upload + `')"}`},
			{"POST", `{"sql":"INSERT INTO t VALUES (?)","values":[NaN]}`},
			{"PATCH", `[{"op":"add","path":"/rows/-","value":"` + upload + `"}]`},
		} {
			first := g.Call(c.method, "/search", c.body).WantFresh(201)
			g.Call(c.method, "/search", c.body).WantReplayOf(first)
		}
	})

	t.Run("nor does it take anything back", func(t *testing.T) {
		first := g.Call("POST", "/issues/1/labels", `{"name":"bug"}`).WantFresh(201)
		g.Call("DELETE", "/issues/1/labels", `{"name":"other","pad":"`+upload+`"}`).WantOutcome("done")
		g.Call("POST", "/issues/1/labels", `{"name":"bug"}`).WantReplayOf(first)
	})

	t.Run("the record", func(t *testing.T) {
		tool.Answer(rig.JSON(201, `{"echo":"hunter2-plant"}`))
		g.Call("POST", "/echo", `{"password":"hunter2-plant","pad":"`+upload+`"}`).WantFresh(201)
		log := g.Run("audit", "export")
		wantText(t, "the log", log, "[upload, 300000 bytes]", "a.bin")
		rig.Equal(t, "the password is in the log", strings.Contains(log, "hunter2-plant"), false)
	})

	t.Run("past the limit", func(t *testing.T) {
		before, over := len(tool.Requests()), 1<<20+1
		wantRefusal(t, sendRaw(t, g, rawHead("POST", "/api/x", fmt.Sprint("Content-Length: ", over))), 413, "too_large", "1048576")
		unending := rawHead("POST", "/api/x", "Transfer-Encoding: chunked") + fmt.Sprintf("%x\r\n%s\r\n", over, strings.Repeat("x", over))
		wantRefusal(t, sendRaw(t, g, unending), 413, "too_large", "1048576")
		rig.Equal(t, "requests that reached the tool", len(tool.Requests()), before)
	})
}

func TestWhatAPolicyReads(t *testing.T) {
	t.Parallel()
	const verify = `verify: {request: "GET /x/{{ args.id }}", done: "status == 200"}`
	settings := map[string]struct {
		keys  string
		reads bool
	}{
		"plain":    {`allow: 'agent == "bot"', limits: [{per: [agent], max: 100, window: 1h}], lock: "{{ path }}"`, false},
		"settled":  {`allow: 'agent == "bot" || args.id == 1'`, false},
		"ignored":  {`dedupe: {ignore: [args]}`, false},
		"redacted": {`redact: [args.id]`, false},
		"undone":   {`undo: {request: "DELETE /x/{{ result.id }}"}`, false},
		"allow":    {`allow: 'agent == "other" || body != "x"'`, true},
		"schema":   {`schema: {args: {type: object}}`, true},
		"cost":     {`limits: [{per: [agent], max: 100, window: 1h, cost: args.id}]`, true},
		"identity": {`dedupe: {identity: "{{ args.id }}"}`, true},
		"sets":     {`dedupe: {sets: "{{ args.id }}"}`, true},
		"ignore":   {`dedupe: {ignore: [args.id]}`, true},
		"lock":     {`lock: "{{ args.id }}"`, true},
		"effect":   {`effect: "{{ args.id }}"`, true},
		"approval": {`approval: {}`, true},
		"verify":   {verify, true},
		"when":     {`when: args.id == 1`, true},
		"failed":   {`failed_when: result.id != args.id`, true},
		"ruled":    {`retries: 0`, true},
		"asked":    {`retries: 0`, true},
		"result":   {`retries: 0`, true},
	}
	var tools string
	for name, s := range settings {
		tools += fmt.Sprintf(`%s: {match: "POST /%[1]s", %s}, `, name, s.keys)
	}
	tool := rig.NewTool(t, nil)
	g := rig.Start(t, rig.Config{URL: tool.URL, Upstream: "tools: {" + tools + "}", Top: smallBodies + `rules:
  - {name: a, when: 'tool == "ruled" && body.contains("x")', then: deny}
  - {name: b, when: 'tool == "asked"', then: require_approval}
  - {name: c, when: 'tool == "result" && result.id == args.id', then: deny, stage: result}`})

	for name, s := range settings {
		t.Run(name, func(t *testing.T) {
			large, malformed := g.Call("POST", "/"+name, `"`+upload+`"`), g.Call("POST", "/"+name, `{"id":`)
			if s.reads {
				wantRefusal(t, large, 413, "too_large", "102400")
				wantRefusal(t, malformed, 400, "bad_request", "not valid JSON")
			} else {
				rig.Equal(t, "the statuses", fmt.Sprint(large.Status, malformed.Status), "201 201")
			}
		})
	}

	t.Run("a method override cannot hide in it", func(t *testing.T) {
		before := len(tool.Requests())
		parts, asParts := multipartOf("form-data", "b", "_method", upload)
		for _, c := range []struct{ body, header, cause string }{
			{"a=" + upload + "&_method=DELETE", asForm, "overrides"},
			{`{"a":"` + upload + `","_method":"DELETE"}`, "Content-Type: application/json", "overrides"},
			{gzipText(`{"a":"` + upload + `","_method":"DELETE"}`), "Content-Encoding: gzip", "overrides"},
			{`{"_method":"DELETE"} {}`, "Content-Type: application/json", "overrides"},
			{parts, asParts, "overrides"},
			{"\x1f\x9d\x90", "Content-Encoding: compress", "compress"},
			{`{"_method":"DELETE"}`, "Content-Encoding: utf-8", "overrides"},
		} {
			wantRefusal(t, g.Call("POST", "/plain", c.body, c.header), 400, "bad_request", c.cause)
		}
		rig.Equal(t, "requests that reached the tool", len(tool.Requests()), before)
		g.Call("POST", "/plain", refund, "Content-Encoding: utf-8").WantFresh(201)
	})

	t.Run("a redacted argument cannot come back in the result", func(t *testing.T) {
		tool.Answer(rig.JSON(201, `{"echo":"private-plant"}`))
		reply := g.Call("POST", "/redacted", `{"pad":"`+upload+`","id":"private-plant"}`).WantFresh(201)
		rig.Equal(t, "it is in the record", strings.Contains(g.Run("calls", "show", reply.CallID(), "--json"), "private-plant"), false)
	})
}

func TestAMaskIsNotWrittenBackInAnUpload(t *testing.T) {
	t.Parallel()
	const secret = "k7Qw2Zp9Lm4Xv8Rt1Bn6"
	tool := rig.NewTool(t, rig.JSON(200, `"`+upload+secret+`"`))
	g := rig.Start(t, rig.Config{URL: tool.URL, Top: smallBodies, Upstream: "headers: {X-Api-Key: " + secret + "}"})
	exported := g.Call("GET", "/export", "").WantFresh(200).Body
	wantRefusal(t, g.Call("PUT", "/export", exported), 422, "invalid_arguments", "masked value")
	tool.WantEffects(0)
}

func TestAFormCannotStandInForTheQuery(t *testing.T) {
	t.Parallel()
	tool := rig.NewTool(t, nil)
	for _, c := range []rig.Config{
		{URL: tool.URL + "?project=staging", Top: smallBodies},
		{URL: tool.URL, Top: smallBodies, Upstream: `allow: '!("project" in query)'`},
		{URL: tool.URL, Top: smallBodies, Upstream: `unlisted: allow, tools: {other: {match: POST /rows, when: '"project" in query', allow: "false"}}`},
	} {
		g := rig.Start(t, c)
		parts, asParts := multipartOf("form-data", "b", "project", upload)
		for _, reply := range []rig.Reply{
			g.Call("POST", "/rows", "project=prod", asForm), g.Call("POST", "/rows", "a="+upload+"&project=prod", asForm), g.Call("POST", "/rows", parts, asParts),
		} {
			reply.WantOutcome("not_run")
		}
		parts, asParts = multipartOf("form-data", "b", "title", upload)
		g.Call("POST", "/rows", parts, asParts).WantFresh(201)
	}
	g := rig.Start(t, rig.Config{URL: tool.URL + "?project=staging"})
	untyped := g.Request(t.Context(), "POST", "/rows", "project=prod")
	untyped.Header.Del("Content-Type")
	rig.Send(t, untyped).WantOutcome("not_run")
	tool.WantEffects(3)
}

func TestAnEarlyAnswerReachesTheAgent(t *testing.T) {
	t.Parallel()
	answers := map[string]string{"measured": "HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno", "closed": "HTTP/1.0 413 Too Large\r\n\r\nno"}
	tool := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(conn, answers[r.URL.RawQuery])
		_ = conn.Close() // with the body unread, which resets the connection
	}))
	defer tool.Close()
	g := rig.Start(t, rig.Config{URL: tool.URL, Top: "requests: {max_body: 2MiB}"})
	bodies := []string{filler(1_200_000), filler(2_400_000)} // one is held in memory, and one on disk
	for i := range 30 {
		for kind := range answers {
			reply := g.Call("POST", fmt.Sprint("/files/", i, "?", kind), bodies[i%2], asZip)
			rig.Equal(t, "the body", reply.WantFresh(413).WantOutcome("failed").Body, "no")
		}
	}
}

func TestAnUploadOutlastsItsTimeoutWhileItMakesProgress(t *testing.T) {
	t.Parallel()
	const timeout = time.Second
	var whole atomic.Int32
	tool := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// It reads slowly for three time-outs, and then stalls or reads the rest.
		for until := time.Now().Add(3 * timeout); time.Now().Before(until); time.Sleep(timeout / 20) {
			_, _ = io.CopyN(io.Discard, r.Body, 256<<10)
		}
		if r.URL.Path == "/stalls" {
			<-t.Context().Done()
		} else if _, err := io.Copy(io.Discard, r.Body); err == nil {
			whole.Add(1)
			w.WriteHeader(http.StatusCreated)
		}
	}))
	t.Cleanup(tool.Close)
	g := rig.Start(t, rig.Config{URL: tool.URL, Upstream: "timeout: " + timeout.String()})
	body := filler(30_000_000)

	stalled, _ := g.Begin("POST", "/stalls", body, asZip)
	first := g.Call("POST", "/flows", body, asZip).WantFresh(201).WantOutcome("done")
	g.Call("POST", "/flows", body, asZip).WantReplayOf(first)
	rig.Receive(t, "the stalled upload's answer", stalled).WantProblem(504, "outcome_unknown")
	rig.Equal(t, "whole uploads", whole.Load(), 1)
}

// An operator may resolve an unknown action as not run only once its gateway can no longer be
// sending it.
func TestALongUploadMovesItsSendDeadline(t *testing.T) {
	t.Parallel()
	const timeout = 4 * time.Second
	late := make(chan struct{})
	tool := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		defer time.AfterFunc(timeout+timeout/16, func() { close(late) }).Stop()
		for {
			if _, err := io.CopyN(io.Discard, r.Body, 128<<10); err != nil {
				return
			}
			time.Sleep(50 * time.Millisecond)
		}
	}))
	t.Cleanup(tool.Close)
	g := rig.Start(t, rig.Config{URL: tool.URL, Upstream: "timeout: " + timeout.String()})
	g.Begin("POST", "/files", filler(30_000_000), asZip)
	rig.Receive(t, "the first deadline to pass", late)
	g.Crash()

	unknown := rig.Rows[struct {
		ID string `json:"call_id"`
	}](g, "calls", "list", "--outcome", "unknown")
	if len(unknown) != 1 {
		t.Fatalf("%d actions are unknown, want 1", len(unknown))
	}
	wantCommandFails(t, g, "may still be sending", "calls", "resolve", unknown[0].ID, "--not-run")
}
