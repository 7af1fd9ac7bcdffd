package client

import (
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/upstream"
)

const maxToolPages = 100

// NotListedError is the error of a server that answered tools/list with something other than a page.
type NotListedError struct {
	Reply *Reply
}

// Error implements error.
func (e *NotListedError) Error() string { return "the server refused to list its tools" }

// ListTools returns the definitions on all pages of a server's tools/list. It sends each request
// with post, and fails once the pages have more than limit bytes together. If the cursors go round
// in a circle, or there are more than 100 pages, it returns the tools that it has seen.
func ListTools(params protocol.Object, limit int64, post func(*protocol.Message) (*Reply, error)) ([]jsontext.Value, error) {
	var tools []jsontext.Value
	seenTools, seenCursors := map[string]bool{}, map[string]bool{}
	for number := range maxToolPages {
		r, err := post(protocol.Request(NewID(), protocol.ListTools, params))
		if err != nil && number > 0 {
			return nil, upstream.AfterSending(err)
		}
		if err != nil {
			return nil, err
		}
		page := r.Result()
		if page == nil && string(params.Get("cursor")) == `""` {
			break // this server's empty cursor did mean the end of the list
		}
		if page == nil {
			return nil, &NotListedError{Reply: r}
		}
		limit -= int64(len(r.Response.Raw))
		if limit < 0 {
			return nil, protocol.ErrTooLarge
		}
		for _, tool := range page.List("tools") {
			if !seenTools[string(tool)] {
				seenTools[string(tool)], tools = true, append(tools, tool)
			}
		}
		cursor := NextCursor(page)
		if cursor == nil || seenCursors[string(cursor)] {
			break
		}
		seenCursors[string(cursor)], params = true, params.With("cursor", cursor)
	}
	return tools, nil
}

// NextCursor returns the cursor of the next page, or nil for the last page. An empty cursor ends
// a list only before revision 2026-07-28, which is recognised by the resultType of its results.
func NextCursor(page protocol.Object) jsontext.Value {
	cursor := page.Get("nextCursor")
	if cursor.Kind() != '"' || protocol.Unquote(cursor) == "" && page.Get("resultType") == nil {
		return nil
	}
	return cursor
}

// StatelessParams returns the params for a request that the gateway makes on behalf of the agent
// that sent m. They repeat a stateless agent's version, name and capabilities. For any other
// agent they are nil.
func StatelessParams(m *protocol.Message) (params protocol.Object) {
	if m.Version() == "" {
		return nil
	}
	meta := m.Params.Object("_meta")
	for _, name := range []string{protocol.MetaVersion, protocol.MetaClient, protocol.MetaCapabilities} {
		if value := meta.Get(name); value != nil {
			params = params.WithMeta(name, value)
		}
	}
	return params
}
