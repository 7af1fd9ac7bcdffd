package httptool

import (
	"bytes"
	"maps"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/httpio/coding"
)

// rpcAnswer is a JSON-RPC answer. Its parts stay as they were written.
type rpcAnswer struct {
	ID     jsontext.Value `json:"id"`
	Result jsontext.Value `json:"result,omitzero"`
	Error  jsontext.Value `json:"error,omitzero"`
	Rest   jsontext.Value `json:",embed"` //nolint:staticcheck // an option of this JSON library
}

// renumbered returns a stored JSON-RPC answer with the id of the retry that gets it, since a client
// rejects an answer to another id. It returns any other answer as it is.
func renumbered(stored *call.Response, c *call.Call, maxBody int64) *call.Response {
	if c.Operation.Protocol != call.JSONRPC {
		return stored
	}
	body, err := coding.Decode(stored.Body, coding.Of(stored.Header), maxBody)
	var request struct {
		ID jsontext.Value `json:"id"`
	}
	var message rpcAnswer
	if err != nil || json.Unmarshal(c.Body.Args, &request) != nil || json.Unmarshal(body, &message) != nil {
		return stored
	}
	if message.Result == nil && message.Error == nil || request.ID == nil || bytes.Equal(request.ID, message.ID) {
		return stored
	}
	message.ID = request.ID
	text, _ := json.Marshal(message) // its parts have just been read as JSON
	answer := call.Response{Status: stored.Status, Header: maps.Clone(stored.Header), Body: text}
	for _, name := range []string{"Content-Encoding", "Content-Length", "Content-Digest", "Content-Md5", "Etag"} {
		delete(answer.Header, name)
	}
	return &answer
}
