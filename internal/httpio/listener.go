package httpio

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/toolgw/toolgw/internal/call"
)

// RefuseSlowHeaders makes a server answer with a problem when an HTTP/1 request's
// headers outlast its ReadTimeout; by itself it hangs up without a word. It sets
// ConnState, and the server must serve the listener that it returns.
func RefuseSlowHeaders(server *http.Server, listener net.Listener) net.Listener {
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		socket, ok := belowTLS(conn).(*watchedConn)
		if !ok || !socket.timedOut.Swap(false) || state != http.StateActive {
			return
		}
		// net/http reports StateActive for an HTTP/1 connection whenever it has stopped reading
		// headers, even after a time-out. For HTTP/2 the state means something else.
		if secure, ok := conn.(*tls.Conn); !ok || secure.ConnectionState().NegotiatedProtocol != "h2" {
			refuseOn(conn, BadRequest(fmt.Errorf("its headers came too slowly: the time-out is %s", server.ReadTimeout)))
		}
	}
	return watchedListener{listener}
}

// refuseOn answers a request that no handler will see, and ends its connection.
func refuseOn(conn net.Conn, p *call.Problem) {
	header := http.Header{}
	body := encodeProblem(header, call.NewID("call"), p)
	response := http.Response{
		StatusCode: p.Status, ProtoMajor: 1, ProtoMinor: 1, Close: true,
		Header: header, ContentLength: int64(len(body)), Body: io.NopCloser(bytes.NewReader(body)),
	}
	_ = conn.SetDeadline(time.Now().Add(lingerTime))
	if response.Write(conn) == nil {
		_, _ = io.Copy(io.Discard, conn) // see linger
	}
	_ = conn.Close()
}

type watchedListener struct{ net.Listener }

func (l watchedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if socket, ok := conn.(*net.TCPConn); ok {
		return &watchedConn{TCPConn: socket}, nil
	}
	return conn, err
}

// watchedConn knows whether its last read timed out.
type watchedConn struct {
	*net.TCPConn
	timedOut atomic.Bool
	// closableAt is when a limitedListener may close it, in nanoseconds since that listener's
	// start. It is zero unless the connection is idle.
	closableAt atomic.Int64
}

func (c *watchedConn) Read(b []byte) (int, error) {
	n, err := c.TCPConn.Read(b)
	c.timedOut.Store(errors.Is(err, os.ErrDeadlineExceeded))
	return n, err
}
