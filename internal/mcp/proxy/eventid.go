package proxy

import (
	"crypto/subtle"
	"encoding/base64"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/expr"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// eventIDs signs the event ids that agents see.
//
// An agent resumes a broken stream by the id of the last event that it got, and what the server then
// sends has not been through the pipeline. So the agent never sees the server's own ids. It gets
// ids that are signed for one caller, and name the one request whose response the resumed stream
// may carry. The events of a call whose answer is judged get no ids, so it cannot be resumed.
type eventIDs struct {
	keys   *keyring.Keyring
	config *config.Config
}

// awaited is the request whose response a stream has yet to carry. It is zero if there is none.
type awaited struct {
	id jsontext.Value
	// call is the id of the request's call, if that is a write.
	call string
}

// replace puts a signed id in place of an event's own, or removes the id if the stream cannot be
// resumed. A batch mixes the events of many streams, and a detached session has no stream at a server.
func (ids eventIDs) replace(e *protocol.Event, req request, attempt pipeline.Attempt, pending awaited) {
	switch {
	case !e.HasID:
	case attempt.Whole || req.inBatch || req.session.detached || req.stateless() || bringsTasks(&req):
		e.ID, e.HasID = "", false
	case e.ID != "":
		content := pending.call + "." + base64.RawURLEncoding.EncodeToString(pending.id) + "." + e.ID
		e.ID = ids.tag(req, content) + "." + content
	}
}

// bringsTasks reports whether a request's response may name tasks, whose owners the gateway must
// note or check before the agent sees them.
func bringsTasks(req *request) bool {
	return req.is(protocol.ListTasks) || req.is(protocol.CallTool) && asksForTask(req.message)
}

// restore puts the server's own id in a GET's Last-Event-ID header, and returns the request that
// the signed id named. It drops any other value, since that could name another caller's stream.
func (ids eventIDs) restore(req request) awaited {
	tag, content, _ := strings.Cut(req.transport.Get(protocol.LastEventHeader), ".")
	req.transport.Del(protocol.LastEventHeader)
	if req.from.Method != http.MethodGet || subtle.ConstantTimeCompare([]byte(tag), []byte(ids.tag(req, content))) != 1 {
		return awaited{}
	}
	parts := strings.SplitN(content, ".", 3) // the tag proves that replace wrote all three
	req.transport.Set(protocol.LastEventHeader, parts[2])
	id, _ := base64.RawURLEncoding.DecodeString(parts[1])
	return awaited{id: id, call: parts[0]}
}

func (ids eventIDs) tag(req request, content string) string {
	scope := req.upstream.Name + " " + req.owner
	// A new policy may judge an answer that the last one did not. So under a policy that judges
	// answers, only the ids that were signed under that same policy are valid.
	if slices.ContainsFunc(ids.config.Rules, func(r config.Rule) bool { return r.Stage == expr.AfterAnswer }) ||
		slices.ContainsFunc(req.upstream.Tools, func(t *config.Tool) bool { return t.ResultSchema != nil }) {
		scope += " " + ids.config.Policy.Version
	}
	return ids.keys.Name("mcp event", scope, content)[:tagSize]
}
