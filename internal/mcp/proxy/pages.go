package proxy

import (
	"errors"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

const maxToolPages = 100

var errRefused = errors.New("the server refused to list its tools")

// allTools gets every page of a server's tools, up to limit bytes, by having ask send the
// requests. It keeps what it has seen if the pages go round in a circle or never end. With
// errRefused it returns the reply that was no page.
func allTools(params protocol.Object, limit int64, ask func(*protocol.Message) (*reply, error)) ([]jsontext.Value, *reply, error) {
	var tools []jsontext.Value
	seenTools, seenCursors := map[string]bool{}, map[string]bool{}
	for range maxToolPages {
		r, err := ask(protocol.Request(ownID(), protocol.ListTools, params))
		if err != nil {
			return nil, nil, err
		}
		page := r.result()
		if page == nil && string(params.Get("cursor")) == `""` {
			break // the server meant the end by it after all
		}
		if page == nil {
			return nil, r, errRefused
		}
		if limit -= int64(len(r.response.Raw)); limit < 0 {
			return nil, nil, protocol.ErrTooLarge
		}
		for _, tool := range page.List("tools") {
			if !seenTools[string(tool)] {
				seenTools[string(tool)], tools = true, append(tools, tool)
			}
		}
		cursor := nextCursor(page)
		if cursor == nil || seenCursors[string(cursor)] {
			break
		}
		seenCursors[string(cursor)], params = true, params.With("cursor", cursor)
	}
	return tools, nil, nil
}

// nextCursor returns nil for the last page. An empty cursor ends a list only before
// revision 2026-07-28, from which on results have a resultType.
func nextCursor(page protocol.Object) jsontext.Value {
	cursor := page.Get("nextCursor")
	if cursor.Kind() != '"' || protocol.Unquote(cursor) == "" && page.Get("resultType") == nil {
		return nil
	}
	return cursor
}

// statelessParams returns the parameters that say of a request of the gateway's own what a
// stateless agent has said of its message. For another agent there are none.
func statelessParams(m *protocol.Message) (params protocol.Object) {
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
