package stdio

import (
	"bytes"
	"io"
	"net/http"
	"slices"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// olderVersions are the revisions that a client is granted even if its process was initialized
// with a later one. The client would otherwise have to disconnect.
var olderVersions = []string{"2024-11-05", "2025-03-26", protocol.NoBatches}

// initializeResponse answers a client's initialize, m, with the response that the process gave
// to the gateway's.
func initializeResponse(m, response *protocol.Message, in session) *http.Response {
	response = response.With("id", m.ID)
	if response.Error != nil {
		return whole(http.StatusOK, response)
	}
	result, _ := protocol.ParseObject(response.Result)
	if asked := m.Params.Text("protocolVersion"); slices.Contains(olderVersions, asked) && asked < result.Text("protocolVersion") {
		response = response.With("result", result.With("protocolVersion", protocol.Quote(asked)).JSON())
	}
	answer := whole(http.StatusOK, response)
	answer.Header.Set(protocol.SessionHeader, string(in))
	return answer
}

// notFound returns the 404 that tells a client to begin a new session.
func notFound(m *protocol.Message) *http.Response {
	return whole(http.StatusNotFound, protocol.Failure(m.ID, protocol.InvalidRequest,
		"This session has ended, and its process has been stopped. Initialize a new one.", nil))
}

func empty(status int) *http.Response {
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: http.NoBody}
}

func whole(status int, m *protocol.Message) *http.Response {
	return &http.Response{
		StatusCode: status, Header: http.Header{"Content-Type": {"application/json"}},
		Body: io.NopCloser(bytes.NewReader(m.Raw)), ContentLength: int64(len(m.Raw)),
	}
}

func streamed(body *events) *http.Response {
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"text/event-stream"}}, Body: body, ContentLength: -1}
}
