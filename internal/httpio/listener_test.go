package httpio

import (
	"bufio"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func TestSlowHeadersGetAProblem(t *testing.T) {
	const whole = "GET / HTTP/1.1\r\nHost: x\r\n\r\n"
	for _, scheme := range []string{"http", "https"} {
		for name, start := range map[string]string{
			"between lines": "GET / HTTP/1.1\r\nHost: x\r\n",
			"within a line": "GET / HTTP/1.1\r\nHo",
		} {
			t.Run(scheme+" "+name, func(t *testing.T) {
				t.Parallel()
				conn := dialWatched(t, scheme)
				answers := bufio.NewReader(conn)
				ask := func(request string) string {
					_, _ = io.WriteString(conn, request)
					response, err := http.ReadResponse(answers, nil)
					if err != nil {
						t.Fatal(err)
					}
					defer response.Body.Close()
					body, _ := io.ReadAll(response.Body)
					return response.Status + " " + MediaType(response.Header) + " " + string(body)
				}
				for range 2 {
					if got := ask(whole); got != "200 OK text/plain served" {
						t.Fatalf("a prompt request got %s", got)
					}
				}
				_, _ = io.WriteString(conn, start[:8])
				time.Sleep(100 * time.Millisecond) // a drip, not one piece
				got := ask(start[8:])
				if !strings.HasPrefix(got, "400 Bad Request application/problem+json") || !strings.Contains(got, "headers came too slowly") {
					t.Errorf("got %s", got)
				}
			})
		}
	}
}

func dialWatched(t *testing.T, scheme string) net.Conn {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "served")
	}))
	server.Config.ReadTimeout, server.Config.IdleTimeout = 500*time.Millisecond, time.Minute
	server.Listener = RefuseSlowHeaders(server.Config, server.Listener)
	t.Cleanup(server.Close)
	conn, err := net.Dial("tcp", server.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(20 * time.Second))
	if scheme == "http" {
		server.Start()
		return conn
	}
	server.StartTLS()
	roots := server.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
	return tls.Client(conn, &tls.Config{RootCAs: roots, ServerName: "127.0.0.1"})
}
