//go:build everyday

package everyday

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A lossyProxy can drop an answer after reading all of it, like a load balancer whose client
// has gone. The server behind it sees nothing wrong.
type lossyProxy struct {
	url string
	// loseNext is set by a client before a write, and cleared when its answer is lost.
	loseNext atomic.Bool
	lost     atomic.Int32
}

func startLossyProxy(t *testing.T, to string) *lossyProxy {
	target, err := url.Parse(to)
	must(t, err)
	p, proxy := &lossyProxy{}, httputil.NewSingleHostReverseProxy(target)
	proxy.ModifyResponse = func(response *http.Response) error {
		if response.Request.Method != http.MethodGet && p.loseNext.Swap(false) {
			_, _ = io.Copy(io.Discard, response.Body)
			_ = response.Body.Close()
			p.lost.Add(1)
			panic(http.ErrAbortHandler)
		}
		return nil
	}
	server := httptest.NewServer(proxy)
	t.Cleanup(server.Close)
	p.url = server.URL
	return p
}

// A lossyPipe is an MCP client's connection that can lose a response.
type lossyPipe struct {
	mcp.Connection
	transport mcp.Transport
	// giveUp is set by a client before a write. The next response is then lost, and
	// giveUp is called in place of the client's time-out.
	giveUp atomic.Pointer[context.CancelFunc]
	lost   atomic.Int32
	// cancelled gets a value when the client has sent a cancellation.
	cancelled chan struct{}
}

func (p *lossyPipe) Connect(ctx context.Context) (_ mcp.Connection, err error) {
	p.Connection, err = p.transport.Connect(ctx)
	return p, err
}

func (p *lossyPipe) Read(ctx context.Context) (jsonrpc.Message, error) {
	for {
		message, err := p.Connection.Read(ctx)
		if _, isResponse := message.(*jsonrpc.Response); !isResponse {
			return message, err
		}
		giveUp := p.giveUp.Swap(nil)
		if giveUp == nil {
			return message, err
		}
		p.lost.Add(1)
		(*giveUp)()
	}
}

func (p *lossyPipe) Write(ctx context.Context, message jsonrpc.Message) error {
	err := p.Connection.Write(ctx, message)
	if request, ok := message.(*jsonrpc.Request); ok && request.Method == "notifications/cancelled" {
		select {
		case p.cancelled <- struct{}{}:
		default:
		}
	}
	return err
}
