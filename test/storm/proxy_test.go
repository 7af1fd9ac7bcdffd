package storm

import (
	"bytes"
	"context"
	"io"
	"net"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// redisAddress ends at a port, as a URL, a redirection, CLUSTER SLOTS, CLUSTER SHARDS and
// a Sentinel spell it. Stored values are sealed, so none of them matches.
var redisAddress = regexp.MustCompile(`(?:127\.0\.0\.1(?:[: ]|\r\n:|\r\n\$5\r\n)|\$4\r\nport\r\n(?::|\$5\r\n))\d{5}`)

const portDigits = 5

// proxy stands between one gateway and every Redis server. A client of Sentinel or
// Cluster learns addresses from replies, so the proxy puts its own in their place.
type proxy struct {
	t       *testing.T
	trouble atomic.Pointer[trouble]

	mu     sync.Mutex
	fronts map[string]string // the proxy's port by the server's
}

// trouble is what happens to replies. Their commands have run all the same.
type trouble struct {
	delay time.Duration
	lose  bool
	// met counts the replies that it happened to on connections that have run a script,
	// which shows that the gateway's writes have not found a way around the proxy.
	met atomic.Int64
}

func newProxy(t *testing.T) *proxy { return &proxy{t: t, fronts: map[string]string{}} }

// redirect returns text with the proxy's ports, and of the same length.
func (p *proxy) redirect(text []byte) []byte {
	if !bytes.Contains(text, []byte("127.0.0.1")) {
		return text
	}
	return redisAddress.ReplaceAllFunc(text, func(address []byte) []byte {
		cut := len(address) - portDigits
		return slices.Concat(address[:cut], []byte(p.front(string(address[cut:]))))
	})
}

// front returns the port that leads to a server's, until the test ends.
func (p *proxy) front(port string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if front, ok := p.fronts[port]; ok {
		return front
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		p.t.Errorf("proxy: %v", err)
		return port
	}
	context.AfterFunc(p.t.Context(), func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.relay(client, port)
		}
	}()
	p.fronts[port] = strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	return p.fronts[port]
}

func (p *proxy) relay(client net.Conn, port string) {
	defer client.Close()
	server, err := net.Dial("tcp", "127.0.0.1:"+port)
	if err != nil {
		return
	}
	defer server.Close()
	var commands scriptWatch
	go func() {
		_, _ = io.Copy(server, io.TeeReader(client, &commands))
		_ = server.Close()
	}()
	for buffer := make([]byte, 32<<10); ; {
		n, err := server.Read(buffer)
		if err != nil {
			return
		}
		if trouble := p.trouble.Load(); trouble != nil {
			if commands.seen.Load() {
				trouble.met.Add(1)
			}
			if time.Sleep(trouble.delay); trouble.lose {
				return
			}
		}
		if _, err := client.Write(p.redirect(buffer[:n])); err != nil {
			return
		}
	}
}

// scriptWatch notices a command that runs a script.
type scriptWatch struct{ seen atomic.Bool }

func (w *scriptWatch) Write(commands []byte) (int, error) {
	if !w.seen.Load() && bytes.Contains(commands, []byte("\r\nevalsha\r\n")) {
		w.seen.Store(true)
	}
	return len(commands), nil
}
