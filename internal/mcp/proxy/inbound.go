package proxy

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/pipeline"
)

const maxBatch = 100

// inbound is one HTTP request from an agent.
type inbound struct {
	*Server
	*pipeline.Pipeline
	w        http.ResponseWriter
	r        *http.Request
	upstream *config.Upstream
	path     string

	// These are set by read. A GET or a DELETE has no messages.
	wasRead  bool
	messages []*protocol.Message
	batch    bool
	// code is the JSON-RPC error of a request that cannot be used, and brokenID its
	// id if it has one.
	code     int
	brokenID jsontext.Value
}

// read reads the body, once. If any message in it is bad, none is kept.
func (in *inbound) read() *call.Problem {
	if in.wasRead {
		return nil
	}
	in.wasRead = true
	switch in.r.Method {
	case http.MethodGet, http.MethodDelete:
		return nil
	case http.MethodPost:
	default:
		in.w.Header().Set("Allow", "GET, POST, DELETE")
		p := httpio.BadRequest(errors.New("an MCP endpoint takes only POST, GET and DELETE"))
		p.Status = http.StatusMethodNotAllowed
		return p
	}
	_, body, problem := httpio.ReadBody(in.w, in.r, in.r.Header, in.Config.Requests)
	if problem != nil {
		return problem
	}
	if err := in.parse(body); err != nil {
		in.messages, in.batch = nil, false
		return httpio.BadRequest(err)
	}
	in.code = 0
	return nil
}

func (in *inbound) parse(body jsontext.Value) error {
	in.code = protocol.ParseError
	if err := httpio.CheckJSON(body, in.Config.Requests.MaxDepth); err != nil {
		return err
	}
	in.code = protocol.InvalidRequest
	texts := []jsontext.Value{body}
	if in.batch = body.Kind() == '['; in.batch {
		if in.r.Header.Get(protocol.VersionHeader) >= protocol.NoBatches {
			return errors.New("its revision of MCP has no batches; send each message by itself")
		}
		if texts = protocol.ParseList(body); len(texts) == 0 || len(texts) > maxBatch {
			return fmt.Errorf("a batch holds from 1 to %d messages", maxBatch)
		}
	}
	for _, text := range texts {
		m, err := protocol.Parse(text)
		if err == nil {
			err = in.check(m)
		}
		if err != nil {
			return err
		}
		in.messages = append(in.messages, m)
	}
	return nil
}

func (in *inbound) check(m *protocol.Message) error {
	if err := m.Check(); err != nil {
		return err
	}
	if !in.batch && m.IsRequest() {
		in.brokenID = m.ID
	}
	// New clients try server/discover on the transport of 2024-11-05 too, which mirrors nothing.
	if err := m.CheckHeaders(in.r.Header, !in.r.URL.Query().Has(legacyParameter)); err != nil {
		in.code = protocol.HeaderMismatch
		return err
	}
	switch {
	case m.Method != protocol.CallTool && strings.EqualFold(strings.TrimSpace(m.Method), protocol.CallTool):
		return errors.New("its method is a misspelling of tools/call")
	case m.Method != "" && m.ID == nil && !strings.HasPrefix(m.Method, "notifications/"):
		return errors.New("it has no id, so its outcome could never be known")
	case in.batch && (m.Method == protocol.Initialize || m.Version() != ""):
		return errors.New("one of its messages cannot be part of a batch")
	}
	return nil
}

// splitHeader takes the transport's own headers out of a call's. They say how a
// message travels and not what it asks, and Mcp-Param-* repeats arguments that the
// audit log may have to mask.
func splitHeader(h http.Header) (transport http.Header) {
	transport = http.Header{}
	for name, values := range h {
		if strings.HasPrefix(name, "Mcp-") || name == protocol.LastEventHeader {
			transport[name] = values
			delete(h, name)
		}
	}
	// The gateway writes the body itself, has to read the answer, and has checked
	// the origin against its own list.
	for _, name := range []string{"Content-Length", "Content-Encoding", "Accept-Encoding", "Origin"} {
		delete(h, name)
	}
	return transport
}
