package sse

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/mcp/client"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/redact"
	"github.com/toolgw/toolgw/internal/upstream"
)

var toolCall = client.Request{Message: protocol.Request([]byte("7"), protocol.CallTool, nil)}

// watch returns a stream on which the server has sent an endpoint event. The server calls onPost
// for each message, and then accepts it.
func watch(t *testing.T, endpoint string, onPost func(*Stream, *protocol.Message)) (context.Context, *Stream, client.Peer) {
	t.Helper()
	cfg, err := config.Parse([]byte(`{auth: {}, upstreams: {s: {url: "http://server.example/sse", protocol: mcp}}}`), "c.yaml", t.TempDir(), config.Overrides{})
	if err != nil {
		t.Fatal(err)
	}
	var stream *Stream
	server := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		m, _ := protocol.Parse(body)
		onPost(stream, m)
		w.WriteHeader(http.StatusAccepted)
	})
	u, log := cfg.Upstreams[0], slog.New(slog.DiscardHandler)
	u.Handler = true
	endpoints := upstream.NewEndpoints(cfg, nil, server, upstream.Sealer{}, redact.New(redact.Options{}), log)
	t.Cleanup(endpoints.Close)
	p := client.Peer{Endpoint: endpoints.For(u.URL), Header: http.Header{}, Limit: 1 << 20}
	ctx, stream := NewSessions("gw").Watch(t.Context(), p, Hooks{
		Emit: func(protocol.Event) {}, PostURL: func(id string) string { return id }, AwaitWrites: func(string) {}, Log: log,
	})
	stream.Event(protocol.Event{Type: "endpoint", Data: []byte(endpoint)})
	return ctx, stream, p
}

func TestResponseThatOvertakesItsPostGetsTheAgentsID(t *testing.T) {
	_, stream, p := watch(t, "/messages", func(stream *Stream, m *protocol.Message) {
		if _, relayed := stream.Event(protocol.Event{Data: protocol.Success(m.ID, []byte("{}")).Raw}); relayed || string(m.ID) == "7" {
			t.Errorf("the server got the id %s, and its response was relayed: %t", m.ID, relayed)
		}
	})
	defer stream.Close()
	if r, err := stream.Session().Send(t.Context(), p, toolCall); err != nil || !r.Response.Answers(toolCall.Message.ID) {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestEndOfTheServersStreamLeavesOnlyLaterRequestsUnsent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		posts := 0
		_, stream, p := watch(t, "/messages", func(stream *Stream, _ *protocol.Message) {
			posts++
			stream.Close()
		})
		if _, err := stream.Session().Send(t.Context(), p, toolCall); err == nil || upstream.IsNotSent(err) {
			t.Errorf("the request that the server accepted failed with %v, not sent = %t", err, upstream.IsNotSent(err))
		}
		if _, err := stream.Session().Send(t.Context(), p, toolCall); !upstream.IsNotSent(err) || posts != 1 {
			t.Errorf("the next request failed with %v, and the server got %d", err, posts)
		}
	})
}

func TestEndpointAtAnotherOriginOpensNoSession(t *testing.T) {
	ctx, stream, _ := watch(t, "http://other.example/messages", nil)
	defer stream.Close()
	if stream.Session() != nil || ctx.Err() == nil {
		t.Errorf("the session is %v, and the server's stream ended with %v", stream.Session(), context.Cause(ctx))
	}
}
