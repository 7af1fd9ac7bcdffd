//go:build unix

package upstream

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/toolgw/toolgw/internal/config/secret"
)

func TestABodyThatEndsInAReset(t *testing.T) {
	const refusal, gzipped = "HTTP/1.0 413 Too Large\r\n", "Content-Encoding: gzip\r\n"
	compressed := encode("gzip", "the upload is too large")
	for name, c := range map[string]struct {
		head, body, want string
		wantBreak        bool
	}{
		"a refusal":                       {head: refusal, body: "no", want: "no"},
		"a success":                       {head: "HTTP/1.0 200 OK\r\n", body: "ok", wantBreak: true},
		"a refusal short of its length":   {head: refusal + "Content-Length: 3\r\n", body: "no", wantBreak: true},
		"a compressed refusal":            {head: refusal + gzipped, body: compressed, want: "the upload is too large"},
		"half a compressed refusal":       {head: refusal + gzipped, body: compressed[:len(compressed)/2], wantBreak: true},
		"a credential's first letter":     {head: refusal, body: "too slo" + held[:1], want: "too slo" + held[:1]},
		"all but the end of a credential": {head: refusal, body: "a " + held[:len(held)-1], want: "a " + strings.Repeat("*", len(held)-1)},
	} {
		t.Run(name, func(t *testing.T) {
			headRead := make(chan struct{})
			e := newEndpoint(serve(t, func(w http.ResponseWriter, _ *http.Request) {
				conn, _, _ := http.NewResponseController(w).Hijack()
				_, _ = io.WriteString(conn, c.head+"\r\n"+c.body)
				<-headRead
				_ = conn.(*net.TCPConn).SetLinger(0) // so that Close sends a reset
				_ = conn.Close()
			}), nil, []secret.Text{secret.New(held)}, nil, nil)
			response, err := e.Do(t.Context(), Request{Method: http.MethodPost, Header: http.Header{}})
			close(headRead)
			if err != nil {
				t.Fatal(err)
			}
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			equal(t, "it broke", err != nil, c.wantBreak)
			if !c.wantBreak {
				equal(t, "the body", string(body), c.want)
			}
		})
	}
}
