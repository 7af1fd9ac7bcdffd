package test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/test/rig"
)

// readsBody is a policy that makes the gateway parse every body. It allows all the bodies in
// these tests.
const readsBody = `allow: '!body.contains("forbidden")'`

func gzipText(text string) string {
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return packed.String()
}

// wantRefusal checks the problem of a call that was not sent.
func wantRefusal(t *testing.T, reply rig.Reply, status int, code, cause string) {
	t.Helper()
	p := reply.Problem
	if reply.Err != nil || reply.Status != status || string(p.Code) != code || p.Outcome != "not_run" || !strings.Contains(p.Detail, cause) {
		t.Errorf("want %d %s, not run, naming %q; got %d, error %v, %.400s", status, code, cause, reply.Status, reply.Err, reply.Body)
	}
}

// dripInto writes a byte at a time, each well within the read time-out, until the
// connection ends.
func dripInto(conn net.Conn) {
	for range time.Tick(50 * time.Millisecond) {
		if _, err := conn.Write([]byte("x")); err != nil {
			return
		}
	}
}

func TestBadInputIsRefusedAndLeavesNoClaim(t *testing.T) {
	t.Parallel()
	const limit, isJSON = 10 << 20, "Content-Type: application/json"
	tool := rig.NewTool(t, nil)
	g := rig.Start(t, rig.Config{URL: tool.URL, Upstream: readsBody, Top: "requests: {read_timeout: 1s}"})
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	type send func(t *testing.T, key string) rig.Reply
	post := func(body string, headers ...string) send {
		return func(_ *testing.T, key string) rig.Reply {
			return g.Call("POST", "/refunds", body, append(headers, key)...)
		}
	}
	raw := func(framing, body string, then func(net.Conn)) send {
		return func(t *testing.T, key string) rig.Reply {
			conn := dialRaw(t, g)
			go func() {
				_, _ = io.WriteString(conn, rawHead("POST", "/api/refunds", key, isJSON, framing)+body)
				then(conn)
			}()
			return readRaw(t, conn)
		}
	}
	wait, stopWriting := func(net.Conn) {}, func(conn net.Conn) { _ = conn.(*net.TCPConn).CloseWrite() }

	for i, c := range []struct {
		name   string
		send   send
		status int
		cause  string
	}{
		{"malformed JSON", post(`{"amount":4x}`), 400, "not valid JSON at byte 11"},
		{"JSON that ends early", post(`{"amount":`), 400, "not valid JSON"},
		{"two JSON values", post(`{} {}`), 400, "more follows"},
		{"deep JSON", post(nested(201)), 400, "more than 200 levels"},
		{"deep JSON as curl sends it", post(nested(201), "Content-Type: application/x-www-form-urlencoded"), 400, "more than 200 levels"},
		{"very deep JSON", post(strings.Repeat(`{"a":`, 20_000)), 400, "more than 200 levels"},
		{"broken multipart", post("--b\r\n\r\nx", "Content-Type: multipart/form-data; boundary=b"), 400, "multipart"},
		{"broken gzip", post(gzipText(refund)[:20], "Content-Encoding: gzip"), 400, "decompressed"},
		{"unknown coding", post(refund, "Content-Encoding: rot13"), 400, "rot13"},
		{"long run", post(refund, "Toolgw-Run: "+strings.Repeat("r", 256)), 400, "Toolgw-Run"},
		{"two keys", raw("Idempotency-Key: other", "", wait), 400, "two different idempotency keys"},
		{"declared too large and unsent", raw(fmt.Sprint("Content-Length: ", limit+1), "", wait), 413, "10485760"},
		{"too large and sent", post(strings.Repeat(" ", limit+1)), 413, "10485760"},
		{"too large in chunks", raw("Transfer-Encoding: chunked", fmt.Sprintf("%x\r\n%s\r\n", limit+1, strings.Repeat(" ", limit+1)), wait), 413, "10485760"},
		{"too large once decompressed", post(gzipText(strings.Repeat(" ", limit+1)), "Content-Encoding: gzip"), 413, "once decompressed"},
		{"bad chunks", raw("Transfer-Encoding: chunked", "zz\r\n", wait), 400, "wrongly framed"},
		{"cut off", raw("Content-Length: 100", "{", stopWriting), 400, "cut off"},
		{"stalled", raw("Content-Length: 100", "{", wait), 400, "too slowly"},
		{"dripped", raw("Content-Length: 100000", `"`, dripInto), 400, "too slowly"},
	} {
		t.Run(c.name, func(t *testing.T) {
			key, before := fmt.Sprint("Idempotency-Key: bad-", i), len(tool.Requests())
			wantRefusal(t, c.send(t, key), c.status, map[int]string{400: "bad_request", 413: "too_large"}[c.status], c.cause)
			rig.Equal(t, "requests that reached the tool", len(tool.Requests()), before)
			g.Call("POST", "/refunds", refund, key).WantFresh(201)
		})
	}

	wantRefusal(t, g.Call("POST", "/refunds", refund, "Idempotency-Key: "+strings.Repeat("k", 256)), 400, "bad_request", "longer than 255")
	g.Call("POST", "/refunds", nested(200)).WantFresh(201)
}

func TestBadHeadsReachNoTool(t *testing.T) {
	t.Parallel()
	tool := rig.NewTool(t, nil)
	g := rig.Start(t, rig.Config{URL: tool.URL, Top: "requests: {read_timeout: 1s}"})

	rig.Equal(t, "a broken escape", sendRaw(t, g, rawHead("POST", "/api/%zz")).Status, 400)
	rig.Equal(t, "two lengths", sendRaw(t, g, rawHead("POST", "/api/x", "Content-Length: 1", "Content-Length: 2")+"ab").Status, 400)
	rig.Equal(t, "huge headers", sendRaw(t, g, rawHead("POST", "/api/x", "X-Big: "+strings.Repeat("x", 80<<10))).Status, 431)

	conn := dialRaw(t, g)
	_, _ = io.WriteString(conn, "POST /api/x HTTP/1.1\r\nHost: localhost\r\n")
	go dripInto(conn)
	rig.Equal(t, "dripped headers", readRaw(t, conn).Status, 400)
	tool.WantEffects(0)
}

func TestAProblemHasEveryFieldAndHeader(t *testing.T) {
	t.Parallel()
	held, release := rig.Held(t)
	defer release()
	tool := rig.NewTool(t, held)
	g := rig.Start(t, rig.Config{URL: tool.URL, Upstream: "hold: 10ms, " + readsBody})
	g.Begin("POST", "/refunds", refund, key)
	tool.AwaitRequests(1)

	for _, c := range []struct {
		reply                      rig.Reply
		status                     int
		code, outcome, next, retry string
		header                     string
	}{
		{g.Call("POST", "/refunds", "{"), 400, "bad_request", "not_run", "fix", "false", "Cache-Control"},
		{g.Call("GET", "/x", "", "Authorization:"), 401, "unauthenticated", "not_run", "fix", "false", "Www-Authenticate"},
		{g.Call("POST", "/refunds", refund, key), 409, "in_progress", "pending", "wait", "true", "Retry-After"},
	} {
		var body struct {
			Status  int               `json:"status"`
			Title   string            `json:"title"`
			Code    string            `json:"code"`
			Detail  string            `json:"detail"`
			Message string            `json:"message"`
			CallID  string            `json:"call_id"`
			Outcome string            `json:"outcome"`
			Next    string            `json:"next"`
			Error   map[string]string `json:"error"`
		}
		if err := json.Unmarshal([]byte(c.reply.Body), &body); err != nil {
			t.Fatal(err)
		}
		h := c.reply.Header
		rig.Equal(t, "the fields", fmt.Sprintln(c.reply.Status, body.Status, body.Code, body.Outcome, body.Next),
			fmt.Sprintln(c.status, c.status, c.code, c.outcome, c.next))
		rig.Equal(t, "the message", body.Message, body.Detail)
		rig.Equal(t, "the error", fmt.Sprint(body.Error), fmt.Sprint(map[string]string{"code": c.code, "message": body.Detail}))
		rig.Equal(t, "the headers", fmt.Sprintln(h.Get("Content-Type"), h.Get("Toolgw-Call-Id"), h.Get("Toolgw-Outcome"), h.Get("X-Should-Retry")),
			fmt.Sprintln("application/problem+json", body.CallID, c.outcome, c.retry))
		if body.Title == "" || body.Detail == "" || h.Get(c.header) == "" {
			t.Errorf("a title, a detail or %s is missing: %v %s", c.header, h, c.reply.Body)
		}
		wantText(t, "the record", g.Run("calls", "show", body.CallID, "--json"), `"decision":"`+c.code+`"`)
	}
}
