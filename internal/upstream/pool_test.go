//go:build unix

package upstream

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/httpio/spool"
)

const plainAnswer = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

// rawTool answers each request with whatever bytes a test writes.
type rawTool struct {
	*Endpoint
	t                     *testing.T
	connections, requests atomic.Int32
}

// onBothSchemes runs a test over HTTP and over TLS. answer gets the number of the request.
func onBothSchemes(t *testing.T, answer func(n int32, conn net.Conn), test func(*rawTool)) {
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	for _, scheme := range []string{"http", "https"} {
		t.Run(scheme, func(t *testing.T) {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			if scheme == "https" {
				listener = tls.NewListener(listener, certified.TLS)
			}
			base := &url.URL{Scheme: scheme, Host: listener.Addr().String()}
			trust := certified.Client().Transport.(*http.Transport).TLSClientConfig
			tool := &rawTool{Endpoint: newEndpoint(base, nil, nil, nil, trust), t: t}
			defer tool.pool.close()
			defer listener.Close()
			go tool.accept(listener, answer)
			test(tool)
		})
	}
}

func (tool *rawTool) accept(listener net.Listener, answer func(int32, net.Conn)) {
	for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
		tool.connections.Add(1)
		go func() {
			defer conn.Close()
			for reader := bufio.NewReader(conn); ; {
				request, err := http.ReadRequest(reader)
				if err != nil {
					return
				}
				_, _ = io.Copy(io.Discard, request.Body)
				answer(tool.requests.Add(1), conn)
			}
		}()
	}
}

func (tool *rawTool) call(ctx context.Context, method string) (body string, sent bool, err error) {
	response, err := tool.Do(ctx, Request{Method: method, Path: "/", Header: http.Header{}, Harmless: method == http.MethodGet})
	if err != nil {
		return "", !IsNotSent(err), err
	}
	defer response.Body.Close()
	whole, err := io.ReadAll(response.Body)
	return string(whole), true, err
}

func (tool *rawTool) wantOK(method string) {
	tool.t.Helper()
	if body, _, err := tool.call(tool.t.Context(), method); body != "ok" || err != nil {
		tool.t.Fatalf("got %q and the error %v", body, err)
	}
}

func (tool *rawTool) wantCounts(connections, requests int32) {
	tool.t.Helper()
	if c, r := tool.connections.Load(), tool.requests.Load(); c != connections || r != requests {
		tool.t.Errorf("the tool had %d connections and %d requests, want %d and %d", c, r, connections, requests)
	}
}

// awaitNoise waits until the idle connection has something to be read, and leaves it there.
func (tool *rawTool) awaitNoise() {
	c := tool.pool.take(time.Hour)
	if c == nil { // the noise came with the answer, so the connection was not kept
		return
	}
	_ = c.raw.Read(func(fd uintptr) bool {
		_, _, err := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK)
		return !errors.Is(err, syscall.EAGAIN)
	})
	c.idleSince = time.Now()
	tool.pool.put(c)
}

func say(text string) func(int32, net.Conn) {
	return func(_ int32, conn net.Conn) { _, _ = io.WriteString(conn, text) }
}

func TestAConnectionIsUsedAgain(t *testing.T) {
	const answer = "HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n"
	onBothSchemes(t, say(answer), func(tool *rawTool) {
		for range 3 {
			tool.wantOK(http.MethodGet)
		}
		tool.wantCounts(1, 3)
	})
}

func TestBytesAfterAnAnswerAreNotTheNextAnswer(t *testing.T) {
	onBothSchemes(t, func(n int32, conn net.Conn) {
		say(plainAnswer)(n, conn)
		if n == 1 {
			say("HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nstray")(n, conn)
		}
	}, func(tool *rawTool) {
		tool.wantOK(http.MethodPost)
		tool.awaitNoise()
		tool.wantOK(http.MethodPost)
		tool.wantCounts(2, 2)
	})
}

func TestBytesThatComeWithAnAnswerAreNotTheNextAnswer(t *testing.T) {
	onBothSchemes(t, say(plainAnswer+"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nstray"), func(tool *rawTool) {
		tool.wantOK(http.MethodPost)
		tool.wantOK(http.MethodPost)
		tool.wantCounts(2, 2)
	})
}

func TestAWriteAvoidsAConnectionThatWasClosed(t *testing.T) {
	onBothSchemes(t, func(n int32, conn net.Conn) { say(plainAnswer)(n, conn); _ = conn.Close() }, func(tool *rawTool) {
		tool.wantOK(http.MethodPost)
		tool.awaitNoise()
		tool.wantOK(http.MethodPost)
		tool.wantCounts(2, 2)
	})
}

// This is why the pool exists. If http.Transport ever gains these checks, delete the pool.
func TestTransportLacksThePoolsChecks(t *testing.T) {
	const stray = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nstray"
	t.Run("it takes stray bytes for an answer", func(t *testing.T) {
		answerOnce := func(n int32, conn net.Conn) {
			if n == 1 {
				say(plainAnswer+stray)(n, conn)
			}
		}
		onBothSchemes(t, answerOnce, func(tool *rawTool) {
			if body, err := tool.writeBeforeTheTransportLooks(func() {}); body != "stray" {
				tool.t.Errorf("got %q and the error %v", body, err)
			}
		})
	})
	t.Run("it uses a connection that was closed", func(t *testing.T) {
		closed := make(chan struct{}, 2)
		answerAndClose := func(n int32, conn net.Conn) { say(plainAnswer)(n, conn); _ = conn.Close(); closed <- struct{}{} }
		onBothSchemes(t, answerAndClose, func(tool *rawTool) {
			if _, err := tool.writeBeforeTheTransportLooks(func() { <-closed }); err == nil || IsNotSent(err) {
				tool.t.Errorf("got the error %v, want one that counts as sent", err)
			}
			tool.wantCounts(1, 1) // though the tool never saw the second write
		})
	})
}

// writeBeforeTheTransportLooks sends two writes through http.Transport, calls between in
// between, and returns the answer to the second. The goroutine that watches the idle connection
// is held up until the second is written, as a busy scheduler may hold it up.
func (tool *rawTool) writeBeforeTheTransportLooks(between func()) (string, error) {
	tool.pool, tool.writes.IdleConnTimeout = nil, 0
	post := func(trace *httptrace.ClientTrace) (string, error) {
		ctx := httptrace.WithClientTrace(tool.t.Context(), trace)
		response, err := tool.Do(ctx, Request{Method: http.MethodPost, Header: http.Header{}, Body: spool.Of([]byte("pay"))})
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		return string(body), err
	}
	idle, written, firstDone := make(chan struct{}), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(firstDone)
		_, _ = post(&httptrace.ClientTrace{PutIdleConn: func(error) { close(idle); <-written }})
	}()
	select {
	case <-idle:
	case <-firstDone:
		tool.t.Skip("the transport did not keep the connection")
	}
	between()
	return post(&httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) { close(written) }})
}

func TestOnlyAReadIsSentAgain(t *testing.T) {
	dropEven := func(n int32, conn net.Conn) {
		if n%2 == 0 {
			_ = conn.Close()
		}
		say(plainAnswer)(n, conn)
	}
	onBothSchemes(t, dropEven, func(tool *rawTool) {
		tool.wantOK(http.MethodGet)
		tool.wantOK(http.MethodGet)
		if _, sent, err := tool.call(tool.t.Context(), http.MethodPost); err == nil || !sent {
			tool.t.Errorf("a dropped write: sent %t, error %v", sent, err)
		}
		tool.wantCounts(2, 4)
	})
}

func TestAnAnswerThatNeverEnds(t *testing.T) {
	for name, answer := range map[string]string{
		"no head": "", "half a body": strings.TrimSuffix(plainAnswer, "k"),
	} {
		t.Run(name, func(t *testing.T) {
			asked := make(chan struct{}, 1)
			onBothSchemes(t, func(n int32, conn net.Conn) { say(answer)(n, conn); asked <- struct{}{} }, func(tool *rawTool) {
				ctx, cancel := context.WithCancelCause(tool.t.Context())
				go func() { <-asked; cancel(errTimeout) }()
				if _, sent, err := tool.call(ctx, http.MethodPost); !sent || !errors.Is(err, errTimeout) {
					tool.t.Errorf("sent %t, error %v", sent, err)
				}
				if _, sent, err := tool.call(ctx, http.MethodPost); sent || err == nil {
					tool.t.Errorf("after the time-out: sent %t, error %v", sent, err)
				}
				tool.wantCounts(1, 1)
			})
		})
	}
}

func TestHeadersAreBounded(t *testing.T) {
	onBothSchemes(t, say(strings.Repeat("HTTP/1.1 103 Early Hints\r\n\r\n", maxHeaderSize/16)+plainAnswer), func(tool *rawTool) {
		if _, sent, err := tool.call(tool.t.Context(), http.MethodPost); !sent || err == nil {
			tool.t.Errorf("sent %t, error %v", sent, err)
		}
	})
}
