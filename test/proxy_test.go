package test

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/test/rig"
)

// dialRaw opens a connection for a request that no client would send as written.
func dialRaw(t *testing.T, g *rig.Gateway) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(g.URL, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(rig.Patience))
	return conn
}

// rawHead is the head of a request from agent "bot".
func rawHead(method, target string, headers ...string) string {
	return strings.Join(append([]string{method + " " + target + " HTTP/1.1", "Host: localhost", rig.As("bot")}, headers...), "\r\n") + "\r\n\r\n"
}

func readRaw(t *testing.T, conn net.Conn) rig.Reply {
	t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	reply := rig.Reply{Status: response.StatusCode, Header: response.Header, Body: string(body), Err: err}
	if httpio.MediaType(response.Header) == "application/problem+json" {
		reply.Err = json.Unmarshal(body, &reply.Problem)
	}
	return reply
}

func sendRaw(t *testing.T, g *rig.Gateway, request string) rig.Reply {
	t.Helper()
	conn := dialRaw(t, g)
	if _, err := io.WriteString(conn, request); err != nil {
		t.Fatal(err)
	}
	return readRaw(t, conn)
}

func latestRequest(tool *rig.Tool) rig.Request {
	all := tool.Requests()
	return all[len(all)-1]
}

func headerNames(h http.Header) string { return strings.Join(slices.Sorted(maps.Keys(h)), " ") }

func wantText(t *testing.T, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s lacks %q: %.600s", what, part, text)
		}
	}
}

func TestRequestsPassAsTheyCame(t *testing.T) {
	t.Parallel()
	tool := rig.NewTool(t, nil)
	g := rig.Start(t, rig.Config{URL: tool.URL + "/v1/"})

	t.Run("methods and bodies", func(t *testing.T) {
		const body = "\x00\xff bytes\r\n"
		for _, method := range []string{"GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "PROPFIND", "QUERY", "PURGE"} {
			g.Call(method, "/things", body, "Content-Type: application/octet-stream")
			got := latestRequest(tool)
			rig.Equal(t, "the request", got.Method+" "+got.Body, method+" "+body)
		}
		spaced := "{ \"b\" : 1.0,\n \"a\":9007199254740993 }"
		g.Call("POST", "/things", spaced).WantFresh(201)
		rig.Equal(t, "JSON", latestRequest(tool).Body, spaced)
		packed := gzipText(`{"packed":true}`)
		g.Call("POST", "/things", packed, "Content-Encoding: gzip").WantFresh(201)
		rig.Equal(t, "a compressed body", latestRequest(tool).Body, packed)
	})

	t.Run("paths and queries below the base path", func(t *testing.T) {
		for _, target := range []string{
			"", "/", "/a/", "//a//b", "/a%2Fb/c%20d", "/%41%c3%a9", "/a;v=1/b:c@d,e+f", "/[x]/a..b/.hidden", "/100%25",
			"/q?b=2&a=1&a=0", "/q?x=%zz;y&&=", "/q?url=http://x/?y=+%2B", "?only=query",
		} {
			rig.Equal(t, target, sendRaw(t, g, rawHead("GET", "/api"+target)).Status, 200)
			rig.Equal(t, "the tool's URI", latestRequest(tool).URI, "/v1"+target)
		}
		sendRaw(t, g, rawHead("GET", "/api/a%2Fb|c"))
		rig.Equal(t, "an escaped slash beside an unescaped byte", latestRequest(tool).URI, "/v1/a%2Fb%7Cc")
		wantRefusal(t, sendRaw(t, g, rawHead("GET", "/apiary")), 404, "not_found", "no upstream")
	})

	t.Run("headers", func(t *testing.T) {
		sendRaw(t, g, rawHead("GET", "/api/h", "X-Tag: b", "X-Tag: a, c", "X-Empty:", "Toolgw-Run: r", "Toolgw-Other: x",
			"Connection: X-Hop", "X-Hop: 1", "Keep-Alive: timeout=5", "Proxy-Authorization: Basic eDp5", "Te: trailers"))
		got := latestRequest(tool)
		rig.Equal(t, "the names", headerNames(got.Header), "X-Empty X-Tag")
		rig.Equal(t, "a repeated header", strings.Join(got.Header["X-Tag"], "|"), "b|a, c")
		rig.Equal(t, "Host", "http://"+got.Host, tool.URL)
	})

	t.Run("framing", func(t *testing.T) {
		sendRaw(t, g, rawHead("POST", "/api/chunked", "Transfer-Encoding: chunked")+"2\r\nab\r\n1\r\nc\r\n0\r\n\r\n")
		rig.Equal(t, "a chunked body", latestRequest(tool).Body, "abc")
		g.Call("POST", "/empty", "", key).WantFresh(201)
		got := latestRequest(tool).Header
		rig.Equal(t, "an empty write", got.Get("Content-Length")+" "+got.Get("Idempotency-Key"), "0 k-1")
	})
}

func TestAnswersPassAsTheyCame(t *testing.T) {
	t.Parallel()
	tool := rig.NewTool(t, nil)
	g := rig.Start(t, rig.Config{URL: tool.URL + "/v1", Upstream: "retries: 0, breaker: {failures: 0}"})
	answer := func(status int, body string, headers ...string) {
		tool.Answer(func(w http.ResponseWriter, _ *http.Request, _ rig.Request) {
			w.Header()["Content-Type"] = nil
			for _, header := range headers {
				name, value, _ := strings.Cut(header, ": ")
				w.Header().Add(name, value)
			}
			w.WriteHeader(status)
			_, _ = io.WriteString(w, body)
		})
	}

	t.Run("statuses", func(t *testing.T) {
		for _, status := range []int{200, 206, 299, 400, 401, 418, 429, 500, 503, 599} {
			answer(status, "said the tool")
			rig.Equal(t, "the body", g.Call("GET", "/s", "").WantFresh(status).Body, "said the tool")
		}
	})

	t.Run("headers", func(t *testing.T) {
		answer(200, "<html>", "Set-Cookie: a=1", "Set-Cookie: b=2", "Connection: X-Hop", "X-Hop: 1", "Toolgw-Fallback: stale", "Toolgw-Call-Id: forged")
		reply := sendRaw(t, g, rawHead("GET", "/api/h"))
		rig.Equal(t, "the names", headerNames(reply.Header), "Content-Length Date Set-Cookie Toolgw-Call-Id")
		rig.Equal(t, "the cookies", strings.Join(reply.Header["Set-Cookie"], "|"), "a=1|b=2")
		wantText(t, "the call's id", reply.CallID(), "call_")
	})

	t.Run("no body", func(t *testing.T) {
		answer(200, "", "Content-Length: 5000000")
		rig.Equal(t, "HEAD's length", g.Call("HEAD", "/big", "").WantFresh(200).Header.Get("Content-Length"), "5000000")
		answer(304, "", `Etag: "v1"`)
		rig.Equal(t, "the ETag", g.Call("GET", "/cached", "").WantFresh(304).Header.Get("Etag"), `"v1"`)
		answer(204, "")
		first := g.Call("POST", "/quiet", refund).WantFresh(204)
		g.Call("POST", "/quiet", refund).WantReplayOf(first)
	})

	t.Run("early hints are not the answer", func(t *testing.T) {
		tool.Answer(func(w http.ResponseWriter, _ *http.Request, _ rig.Request) {
			w.WriteHeader(http.StatusEarlyHints)
			w.WriteHeader(http.StatusInternalServerError)
		})
		rig.Equal(t, "the outcome", g.Call("POST", "/hinted", refund).WantFresh(500).Header.Get(httpio.OutcomeHeader), "unknown")
	})

	t.Run("trailers", func(t *testing.T) {
		for _, size := range []int{3, 2 << 20} {
			tool.Answer(func(w http.ResponseWriter, _ *http.Request, _ rig.Request) {
				w.Header().Set("Trailer", "X-Sum, Toolgw-Outcome")
				_, _ = w.Write(make([]byte, size))
				w.Header().Set("X-Sum", "42")
				w.Header().Set("Toolgw-Outcome", "done")
			})
			response := openAnswer(t, rig.Client, g.Request(t.Context(), "GET", "/summed", ""))
			rig.Equal(t, "the size", len(readWhole(t, response.Body)), size)
			rig.Equal(t, "the trailers", fmt.Sprint(response.Trailer), "map[X-Sum:[42]]")
		}
	})

	t.Run("redirects are rewritten and not followed", func(t *testing.T) {
		for location, want := range map[string]string{
			tool.URL + "/v1/orders/a%2Fb?x=1#top": "/api/orders/a%2Fb?x=1#top",
			"/v1/orders/7":                        "/api/orders/7",
			"next":                                "/api/from/next",
			tool.URL + "/v10/x":                   tool.URL + "/v10/x",
			"https://elsewhere.example/v1/x":      "https://elsewhere.example/v1/x",
		} {
			for _, status := range []int{302, 307} {
				answer(status, "", "Location: "+location)
				before := len(tool.Requests())
				reply := g.Call("POST", "/from/here", fmt.Sprint(before)).WantFresh(status)
				rig.Equal(t, location, reply.Header.Get("Location"), want)
				rig.Equal(t, "requests", len(tool.Requests()), before+1)
			}
		}
	})
}

func TestConfiguredHeadersCannotBeDroppedOrReplaced(t *testing.T) {
	t.Parallel()
	tool := rig.NewTool(t, func(w http.ResponseWriter, r *http.Request, _ rig.Request) {
		w.Header().Set("Location", "http://"+r.Host+"/orders/7")
	})
	g := rig.Start(t, rig.Config{URL: tool.URL, Upstream: `headers: {Authorization: Bearer for-the-tool, Host: billing.example}, ` + readsBody})

	for _, header := range []string{"Connection: Authorization", "Authorization: Bearer the-agents-own"} {
		reply := g.Call("GET", "/x", "", "Toolgw-Token: "+rig.Token("bot"), header).WantFresh(200)
		got := latestRequest(tool)
		rig.Equal(t, header, strings.Join(got.Header["Authorization"], "|")+" "+got.Host, "Bearer for-the-tool billing.example")
		rig.Equal(t, "a Location with the configured Host", reply.Header.Get("Location"), g.URL+"/api/orders/7")
	}

	// The Connection header makes the gateway drop Content-Encoding. The tool would see plain
	// bytes, so the gateway's policy must not decompress them either.
	reply := g.Call("POST", "/x", gzipText(refund), "Content-Encoding: gzip", "Connection: Content-Encoding")
	wantRefusal(t, reply, 400, "bad_request", "not valid JSON")
}

func TestWebPagesAndTunnelsAreRefused(t *testing.T) {
	t.Parallel()
	tool := rig.NewTool(t, nil)
	g := rig.Start(t, rig.Config{URL: tool.URL, Top: "auth: {anonymous: true}\norigins: [https://app.example]"})
	from := func(host string, headers ...string) rig.Reply {
		return sendRaw(t, g, strings.Join(append([]string{"GET /api/x HTTP/1.1", "Host: " + host}, headers...), "\r\n")+"\r\n\r\n")
	}

	for _, origin := range []string{"https://other.example", "null", "http://localhost.other.example", "https://app.example:8443"} {
		wantRefusal(t, from("localhost", "Origin: "+origin), 403, "denied", "Origin")
	}
	wantRefusal(t, from("localhost", "Sec-Fetch-Site: cross-site"), 403, "denied", "Origin")
	for _, host := range []string{"other.example", "127.0.0.1.other.example:8080"} {
		wantRefusal(t, from(host), 403, "denied", "Host")
	}
	for _, offer := range []string{"websocket", "h2c, WebSocket", "SPDY/3.1"} {
		wantRefusal(t, from("localhost", "Connection: Upgrade", "Upgrade: "+offer), 400, "bad_request", "WebSocket")
	}
	wantRefusal(t, sendRaw(t, g, "CONNECT "+tool.Listener.Addr().String()+" HTTP/1.1\r\nHost: localhost\r\n\r\n"), 400, "bad_request", "CONNECT")
	rig.Equal(t, "requests that reached the tool", len(tool.Requests()), 0)

	for _, header := range []string{"Origin: http://localhost:3000", "Origin: https://app.example", "Upgrade: TLS/1.2", "Upgrade: h2c"} {
		rig.Equal(t, header, from("[::1]:8080", header).Status, 200)
	}
	rig.Equal(t, "the offer of h2c", latestRequest(tool).Header.Get("Upgrade"), "")
}

func TestSpellingCannotDodgeATool(t *testing.T) {
	t.Parallel()
	tool := rig.NewTool(t, nil)
	g := rig.Start(t, rig.Config{URL: tool.URL, Upstream: `unlisted: allow, tools: {
		refund: {match: "POST /orders/{id}/refunds"}, wipe: {match: "DELETE /orders/{id}"}}`})
	g.Run("revoke", "tool", "api.refund")
	g.Run("revoke", "tool", "api.wipe")

	for _, path := range []string{"/orders/7/refunds", "/ORDERS/7/Refunds", "/orders/7/%72efunds", "//orders//7/refunds/", "/orders/7/refunds?x=1"} {
		wantRefusal(t, sendRaw(t, g, rawHead("POST", "/api"+path)), 403, "revoked", "")
	}
	for _, path := range []string{"/orders/7%2Frefunds", `/orders\7\refunds`, "/orders/7/refunds;x", "/orders/7/refunds%20", "/orders/7/%2572efunds"} {
		wantRefusal(t, sendRaw(t, g, rawHead("POST", "/api"+path)), 400, "bad_request", "spelling of the tool refund")
	}
	for _, path := range []string{"/x/../orders/7/refunds", "/orders/7/./refunds", "/x/%2e%2E/orders/7/refunds", "/x/..;/y", "/x%2F..%2Fy"} {
		wantRefusal(t, sendRaw(t, g, rawHead("POST", "/api"+path)), 400, "bad_request", "segment")
	}
	if reply := g.Call("delete", "/orders/7", ""); reply.Problem.Outcome != "not_run" {
		t.Errorf("a method in lower case was sent: %d", reply.Status)
	}

	const form, multipart = "Content-Type: application/x-www-form-urlencoded", "Content-Type: multipart/form-data; boundary=b"
	part := func(name string) string {
		return "--b\r\nContent-Disposition: form-data; name=\"" + name + "\"\r\n\r\nDELETE\r\n"
	}
	for _, c := range []struct{ query, body, header string }{
		{"", "", "X-HTTP-Method-Override: DELETE"},
		{"", "", "X-Method-Override: delete"},
		{"", "", "X_HTTP_METHOD_OVERRIDE: DELETE"},
		{"?%5Fmethod=DELETE", "", form},
		{"?a=1;_method=DELETE", "", form},
		{"", "_method=DELETE", form},
		{"", "_method=DELETE&x=%zz", form},
		{"", `{"a":"&_method=DELETE&"}`, form},
		{"", "_method=DELETE", "Content-Type:"},
		{"", `{"\u005fmethod":"DELETE"}`, "Content-Type: application/json"},
		{"", part("_method") + "--b--", multipart},
		{"", part("_method") + part("\xff") + "--b--", multipart},
	} {
		t.Run(c.query+c.body+c.header, func(t *testing.T) {
			wantRefusal(t, g.Call("POST", "/orders/7"+c.query, c.body, c.header), 400, "bad_request", "overrides its method")
		})
	}
	tool.WantEffects(0)
	g.Call("POST", "/orders/7", "payment_method=card&_method=post", form).WantFresh(201)
}
