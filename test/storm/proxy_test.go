package storm

import (
	"bytes"
	"context"
	"net"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// redisAddress matches a Redis address up to the end of its port, as it is written in a URL, a
// redirection, CLUSTER SLOTS, CLUSTER SHARDS or a Sentinel's reply. Stored values are
// encrypted, so they never match.
var redisAddress = regexp.MustCompile(`(?:127\.0\.0\.1(?:[: ]|\r\n:|\r\n\$5\r\n)|\$4\r\nport\r\n(?::|\$5\r\n))\d{5}`)

const portDigits = 5

// proxy sits between one gateway and every Redis server, or PostgreSQL. A client of Sentinel or Cluster
// learns the servers' addresses from replies, so the proxy replaces those with its own.
type proxy struct {
	t *testing.T
	// writes reports whether a connection counts as writing after a request, given whether it did before.
	writes func(request []byte, did bool) bool
	faults [2]atomic.Pointer[linkFault] // by direction

	mu    sync.Mutex
	ports map[string]string // from a server's port to the proxy's port for it
}

type direction int

const (
	toServer direction = iota
	fromServer
)

// linkFault is what happens to the bytes that go in one direction.
type linkFault struct {
	delay time.Duration
	// healed, unless it is nil, is closed when they may go on.
	healed chan struct{}
	// lose breaks the connection.
	lose bool
	// hits counts the affected reads on connections that are writing. A hit shows that the gateway's
	// writes do not bypass the proxy.
	hits atomic.Int64
	// onlyHits spares all other connections.
	onlyHits atomic.Bool
}

func newProxy(t *testing.T, writes func([]byte, bool) bool) *proxy {
	return &proxy{t: t, writes: writes, ports: map[string]string{}}
}

// hasRunScript is proxy.writes for Redis, to which the gateway writes through scripts.
func hasRunScript(request []byte, did bool) bool {
	return did || bytes.Contains(request, []byte("\r\nevalsha\r\n"))
}

// isCommit is proxy.writes for PostgreSQL.
func isCommit(request []byte, _ bool) bool { return bytes.HasSuffix(request, []byte("commit\x00")) }

// redirect replaces the servers' ports in text with the proxy's. The length stays the same, so
// length prefixes in a reply remain right.
func (p *proxy) redirect(text []byte) []byte {
	if !bytes.Contains(text, []byte("127.0.0.1")) {
		return text
	}
	return redisAddress.ReplaceAllFunc(text, func(address []byte) []byte {
		cut := len(address) - portDigits
		return slices.Concat(address[:cut], []byte(p.portFor(string(address[cut:]))))
	})
}

// portFor returns the proxy's port for a server's port. It listens there until the test ends.
func (p *proxy) portFor(port string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if own, ok := p.ports[port]; ok {
		return own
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
	p.ports[port] = strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	return p.ports[port]
}

func (p *proxy) relay(client net.Conn, port string) {
	defer client.Close()
	server, err := net.Dial("tcp", "127.0.0.1:"+port)
	if err != nil {
		return
	}
	var writing atomic.Bool
	var commands sync.WaitGroup
	commands.Go(func() {
		defer server.Close()
		p.pass(toServer, client, server, &writing)
	})
	p.pass(fromServer, server, client, &writing)
	_ = client.Close()
	commands.Wait()
}

// pass copies one direction of a connection, until that breaks.
func (p *proxy) pass(in direction, from, to net.Conn, writing *atomic.Bool) {
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		read := buffer[:n]
		if in == fromServer {
			read = p.redirect(read)
		} else {
			writing.Store(p.writes(read, writing.Load()))
		}
		if broken := p.faults[in].Load(); broken != nil && !broken.survive(writing.Load()) {
			return
		}
		if _, err := to.Write(read); err != nil {
			return
		}
	}
}

// survive waits for as long as the fault holds bytes back, and reports whether they go on.
func (broken *linkFault) survive(hit bool) bool {
	if hit {
		broken.hits.Add(1)
	} else if broken.onlyHits.Load() {
		return true
	}
	time.Sleep(broken.delay)
	if broken.healed != nil {
		<-broken.healed
	}
	return !broken.lose
}
