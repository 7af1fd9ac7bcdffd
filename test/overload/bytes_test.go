package overload

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/toolgw/toolgw/test/rig"
)

// dial opens a connection with a small receive buffer.
func dial(t testing.TB, g *rig.Gateway) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(g.URL, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.(*net.TCPConn).SetReadBuffer(64 << 10)
	_ = conn.SetDeadline(time.Now().Add(2 * rig.Patience))
	return conn
}

// head sends the head of a POST, and returns the head of its answer.
func head(t testing.TB, conn net.Conn, path string, length int) *http.Response {
	t.Helper()
	_, _ = fmt.Fprintf(conn, "POST /api%s HTTP/1.1\r\nHost: localhost\r\n%s\r\nContent-Length: %d\r\n\r\n", path, rig.As("bot"), length)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	return response
}

func statusOf(t testing.TB, conn net.Conn, path string, length int) int {
	t.Helper()
	response := head(t, conn, path, length)
	_ = response.Body.Close()
	return response.StatusCode
}

// blob answers with size bytes.
func blob(size int) rig.Handler {
	body := make([]byte, size)
	return func(w http.ResponseWriter, _ *http.Request, _ rig.Request) {
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Content-Length", strconv.Itoa(size))
		w.WriteHeader(http.StatusCreated)
		_, _ = w.Write(body)
	}
}

func TestLargeBodiesAreBounded(t *testing.T) {
	t.Parallel()
	const size = 256 << 10
	held, release := rig.Held(t)
	tool := rig.NewTool(t, held)
	g := rig.Start(t, rig.Config{URL: tool.URL, Top: longLease + "requests: {max_buffered: 1MiB, max_calls: 64}"})
	replies := postAll(g, 40, "/orders", func(i int) string { return padded(i, size) })
	wantBusy(t, replies, 36)
	tool.AwaitRequests(4)
	rig.Equal(t, "the status before any of the body is sent", statusOf(t, dial(t, g), "/orders", size), http.StatusServiceUnavailable)

	chunked := func() rig.Reply {
		request := g.Request(t.Context(), http.MethodPost, "/chunked", padded(0, size))
		request.ContentLength = -1
		return rig.Send(t, request)
	}
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, _ = io.WriteString(zipper, padded(0, size))
	_ = zipper.Close()
	compressed := func() rig.Reply { return g.Call(http.MethodPost, "/zipped", zipped.String(), "Content-Encoding: gzip") }
	chunked().WantProblem(http.StatusServiceUnavailable, "unavailable")
	compressed().WantProblem(http.StatusServiceUnavailable, "unavailable")

	tool.Answer(rig.Created)
	g.Call(http.MethodPost, "/small", order(0)).WantFresh(http.StatusCreated)
	tool.WantEffects(5)

	release()
	wantCreated(t, replies, 4)
	// When it is the only one, even a body that is larger than the limit is accepted.
	untilServed(t, g, "/orders", padded(0, 2<<20)).WantFresh(http.StatusCreated)
	for _, send := range []func() rig.Reply{chunked, compressed} {
		rig.Until(t, "there is room again", func() bool { return send().Status == http.StatusCreated })
	}
	tool.WantEffects(8)
	rig.Equal(t, "the chunked body is whole", tool.Effects()[6].Body == padded(0, size), true)
}

func TestSlowReadersAreBounded(t *testing.T) {
	t.Parallel()
	// An answer is larger than the kernel's socket buffers.
	const size, readers = 16 << 20, 2
	for name, bounds := range map[string]string{
		"whole answers":   "max_stored: 16MiB, max_buffered: 64MiB",
		"relayed answers": "max_calls: 4",
	} {
		t.Run(name, func(t *testing.T) {
			large, healthy := rig.NewTool(t, blob(size)), rig.NewTool(t, nil)
			// The calls are reads, so that only the readers are slow, and not the store.
			g := rig.Start(t, rig.Config{Top: longLease + fmt.Sprintf(
				"requests: {%s}\nupstreams: {large: {url: %q, path: /api/large, effect: read}, api: {url: %q}}", bounds, large.URL, healthy.URL)})
			var unread []io.ReadCloser
			for i := range readers {
				unread = append(unread, head(t, dial(t, g), fmt.Sprintf("/large/%d", i), 0).Body) //nolint:bodyclose // below
			}
			wantBusy(t, postAll(g, 10*readers, "/large/orders", order), 10*readers)
			g.Call(http.MethodPost, "/orders", order(0)).WantFresh(http.StatusCreated)
			large.WantEffects(readers)

			for _, body := range unread {
				n, _ := io.Copy(io.Discard, body)
				rig.Equal(t, "the bytes that a slow reader gets", n, size)
				_ = body.Close()
			}
			large.Answer(rig.Created)
			untilServed(t, g, "/large/orders", order(0)).WantFresh(http.StatusCreated)
		})
	}
}

func TestConnectionsAreBounded(t *testing.T) {
	t.Parallel()
	const most = 4
	tool := rig.NewTool(t, nil)
	g := rig.Start(t, rig.Config{URL: tool.URL, Top: longLease + "requests: {max_connections: 4}"})
	var idle []net.Conn
	for i := range most {
		idle = append(idle, dial(t, g))
		rig.Equal(t, "the status", statusOf(t, idle[i], fmt.Sprintf("/idle/%d", i), 0), http.StatusCreated)
	}

	// Idle connections are closed to make room. One agent's calls cannot keep them all busy.
	held, release := rig.Held(t)
	tool.Answer(held)
	replies := postAll(g, 10*most, "/orders", order)
	for _, conn := range idle {
		_, err := conn.Read(make([]byte, 1))
		rig.Equal(t, "what an idle connection reads", err, io.EOF)
	}
	wantBusy(t, replies, 10*most-3)
	tool.AwaitRequests(most + 3)
	heldLast, releaseLast := rig.Held(t)
	tool.Answer(heldLast)
	other, _ := g.Begin(http.MethodPost, "/other", order(0), rig.As("other"))
	tool.AwaitRequests(2 * most)

	// When all are busy, new ones wait. The admin listener has its own limit.
	waiting, _ := g.Begin(http.MethodPost, "/waiting", order(0), rig.As("third"))
	g.Run("calls", "list")
	tool.WantEffects(2 * most)
	releaseLast() // this frees a connection and, with it, the reserve that the third agent needs
	wantCreated(t, other, 1)
	wantCreated(t, waiting, 1)
	release()
	wantCreated(t, replies, 3)
}
