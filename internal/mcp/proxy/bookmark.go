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
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// An agent resumes a broken stream at the server, by the id of the last event that it got.
// What it gets that way has not been through the pipeline. So the ids that it sees are
// bookmarks: the server's id, signed for one caller, with the one request whose response
// the resumed stream may carry. A call whose answer is judged gets none.

// awaited is the request whose response a stream has yet to carry. It is zero if there is none.
type awaited struct {
	id jsontext.Value
	// call is the request's, if that is a write.
	call string
}

// bookmarks makes and reads those of one caller at one upstream.
type bookmarks struct {
	keys  *keyring.Keyring
	scope string
}

func bookmarksFor(x *exchange) bookmarks {
	scope := x.upstream.Name + " " + x.owner
	// A policy that has changed may judge an answer which the last one did not.
	if slices.ContainsFunc(x.Config.Rules, func(r config.Rule) bool { return r.Stage == expr.AfterAnswer }) ||
		slices.ContainsFunc(x.upstream.Tools, func(t *config.Tool) bool { return t.ResultSchema != nil }) {
		scope += " " + x.Config.Policy.Version
	}
	return bookmarks{keys: x.keys, scope: scope}
}

// make returns the bookmark of an event.
func (b bookmarks) make(eventID string, request awaited) string {
	signed := request.call + "." + base64.RawURLEncoding.EncodeToString(request.id) + "." + eventID
	return b.tag(signed) + "." + signed
}

func (b bookmarks) tag(signed string) string {
	return b.keys.Name("mcp event", b.scope, signed)[:sessionTagSize]
}

// open puts the server's id in place of the bookmark in a GET's headers, and returns the
// bookmark's request. Any other value is dropped, since it could name another's stream.
func (b bookmarks) open(h http.Header, method string) (request awaited) {
	tag, signed, _ := strings.Cut(h.Get(protocol.LastEventHeader), ".")
	h.Del(protocol.LastEventHeader)
	if method != http.MethodGet || subtle.ConstantTimeCompare([]byte(tag), []byte(b.tag(signed))) != 1 {
		return awaited{}
	}
	parts := strings.SplitN(signed, ".", 3) // make wrote them
	h.Set(protocol.LastEventHeader, parts[2])
	request.call = parts[0]
	request.id, _ = base64.RawURLEncoding.DecodeString(parts[1])
	return request
}
