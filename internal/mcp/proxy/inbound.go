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
	"github.com/toolgw/toolgw/internal/mcp/sse"
	"github.com/toolgw/toolgw/internal/pipeline/limit"
)

const maxBatch = 100

// inbound is one HTTP request from an agent. The messages of a batch share it.
type inbound struct {
	w        http.ResponseWriter
	r        *http.Request
	upstream *config.Upstream
	// path is the part of the request's path below the upstream's mount.
	path   string
	limits *config.Requests
	// room is that of the first message, which counts the whole body.
	room *limit.Room

	wasRead bool
	body    body
}

// body is the content of a POST. A GET or a DELETE has no messages.
type body struct {
	messages []*protocol.Message
	batch    bool
	// id is set if the body is a single request, so that a refusal of the body can name it.
	id jsontext.Value
	// errorCode is the JSON-RPC error of a body that cannot be used.
	errorCode int
}

// read reads the body, unless it has been read.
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
	text, problem := in.receive()
	if problem != nil {
		if problem.Code == call.Unavailable {
			in.w.Header().Set("Retry-After", "1")
		}
		return problem
	}
	var err error
	in.body, err = parseBody(text, in.r, in.limits.MaxDepth)
	if err != nil {
		return httpio.BadRequest(err)
	}
	return nil
}

// receive reads the body. Until that shows what kind of message it is, it counts as a control message.
// A body counts twice, because the gateway often sends a copy with another id or name.
func (in *inbound) receive() ([]byte, *call.Problem) {
	if problem := in.room.Take(limit.Control, 1); problem != nil {
		return nil, problem
	}
	defer in.room.Release(limit.Control)
	_, text, problem := httpio.ReadBody(in.w, in.r, in.r.Header, *in.limits)
	if problem != nil || len(text) <= limit.Small {
		return text, problem
	}
	return text, in.room.HoldParsed(int64(len(text)))
}

// skipRest drops the messages of a batch that have not run yet, because one refusal answers them all.
func (in *inbound) skipRest() { in.body.messages = nil }

// parseBody parses a message or a batch, and checks it against r's headers. If any message is bad,
// none is returned. The error completes the sentence "This call was not sent, because".
func parseBody(text jsontext.Value, r *http.Request, maxDepth int) (body, error) {
	if err := httpio.CheckJSON(text, maxDepth); err != nil {
		return body{errorCode: protocol.ParseError}, err
	}
	texts, err := splitBatch(text, r.Header)
	if err != nil {
		return body{errorCode: protocol.InvalidRequest}, err
	}
	// The transport of 2024-11-05 repeats nothing in headers, and new clients try server/discover on it too.
	mirrored := !r.URL.Query().Has(sse.Parameter)
	b := body{batch: text.Kind() == '['}
	for _, text := range texts {
		m, err := protocol.Parse(text)
		if err == nil {
			err = m.Check()
		}
		if err != nil {
			return body{errorCode: protocol.InvalidRequest}, err
		}
		if !b.batch && m.IsRequest() {
			b.id = m.ID
		}
		if err := m.CheckHeaders(r.Header, mirrored); err != nil {
			return body{id: b.id, errorCode: protocol.HeaderMismatch}, err
		}
		if err := checkMethod(m, b.batch); err != nil {
			return body{id: b.id, errorCode: protocol.InvalidRequest}, err
		}
		b.messages = append(b.messages, m)
	}
	return b, nil
}

// splitBatch returns the items of a batch, or else text itself.
func splitBatch(text jsontext.Value, header http.Header) ([]jsontext.Value, error) {
	if text.Kind() != '[' {
		return []jsontext.Value{text}, nil
	}
	if header.Get(protocol.VersionHeader) >= protocol.NoBatches {
		return nil, errors.New("its revision of MCP has no batches; send each message by itself")
	}
	texts := protocol.ParseList(text)
	if len(texts) == 0 || len(texts) > maxBatch {
		return nil, fmt.Errorf("a batch holds from 1 to %d messages", maxBatch)
	}
	return texts, nil
}

// checkMethod refuses the messages that a lenient server could act on without the gateway
// knowing what it did.
func checkMethod(m *protocol.Message, inBatch bool) error {
	switch plain := strings.ToLower(strings.ToUpper(strings.TrimSpace(m.Method))); {
	case m.Method != protocol.CallTool && strings.EqualFold(strings.TrimSpace(m.Method), protocol.CallTool):
		return errors.New("its method is a misspelling of tools/call")
	case plain != m.Method && strings.HasPrefix(plain, "tasks/"):
		return errors.New("its method is a misspelling of " + plain)
	case m.Method != "" && m.ID == nil && !strings.HasPrefix(m.Method, "notifications/"):
		return errors.New("it has no id, so its outcome could never be known")
	case inBatch && (m.Method == protocol.Initialize || m.Version() != ""):
		return errors.New("one of its messages cannot be part of a batch")
	}
	return nil
}
