package httptool

import (
	"bytes"
	"io"
	"net/http"
	"regexp"
	"slices"

	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/httpio/coding"
	"github.com/toolgw/toolgw/internal/upstream"
)

// maxEndpointEvent bounds what is held back to see whether it is an endpoint event.
const maxEndpointEvent = 8 << 10

var (
	// endpointEvent matches the type and the data of an endpoint event, in either order.
	endpointEvent = regexp.MustCompile(`^(?:event: ?endpoint` + betweenFields + endpointData + `|` + endpointData + betweenFields + `event: ?endpoint)[\r\n]`)
	// endpointStarts are the ways in which such an event begins.
	endpointStarts = []string{"event: endpoint", "event:endpoint", "data: /", "data:/", "data: http", "data:http"}
	eventEnd       = regexp.MustCompile(`\n\r?\n|\r\r`)
)

const (
	// endpointData leaves out other APIs' events of that name, and a relative path, which needs no change.
	endpointData  = `data: ?((?:[/?]|https?://)\S*)`
	betweenFields = `(?:\r\n?|\n)(?:(?:id|retry|):[^\r\n]*(?:\r\n?|\n))*`
)

// rewriteEndpointEvents points the endpoint events of a stream at the mount. With such an
// event, a server of MCP's 2024 transport tells its client where to post.
func (x *exchange) rewriteEndpointEvents(response *http.Response, endpoint *upstream.Endpoint) {
	h := response.Header
	if x.r == nil || x.r.Method != http.MethodGet || response.Body == http.NoBody || httpio.MediaType(h) != "text/event-stream" || coding.Of(h) != nil {
		return
	}
	response.ContentLength = -1
	h.Del("Content-Length")
	response.Body = &eventStream{ReadCloser: response.Body, rewrite: func(link string) string {
		if target, ok := x.locate(link, endpoint); ok {
			return target.below(httpio.Prefix(x.r) + x.upstream.Mount)
		}
		return link
	}}
}

// eventStream rewrites the URL of each endpoint event, and passes every other byte
// as soon as it cannot belong to one.
type eventStream struct {
	io.ReadCloser
	rewrite func(link string) string

	held    []byte
	ready   bytes.Buffer
	midLine bool // held does not begin a line
	err     error
}

func (s *eventStream) Read(p []byte) (int, error) {
	for s.ready.Len() == 0 && s.err == nil && len(p) > 0 {
		var n int
		n, s.err = s.ReadCloser.Read(p)
		s.held = append(s.held, p[:n]...)
		s.release()
	}
	if s.ready.Len() == 0 {
		return 0, s.err
	}
	return s.ready.Read(p)
}

// release moves lines from held to ready, until it meets an endpoint event that is not whole yet.
func (s *eventStream) release() {
	for len(s.held) > 0 {
		if !s.midLine && mayBeginEndpoint(s.held) {
			window := s.held[:min(len(s.held), maxEndpointEvent)]
			if s.err == nil && len(window) < maxEndpointEvent && !bytes.ContainsAny(window, "\r\n") {
				return // Neither pattern can match before a line has ended, and they are slow to try.
			}
			if match := endpointEvent.FindSubmatchIndex(window); match != nil {
				start, end := max(match[2], match[4]), max(match[3], match[5]) // the group that is unused has -1
				s.ready.Write(s.held[:start])
				s.ready.WriteString(s.rewrite(string(s.held[start:end])))
				s.ready.Write(s.held[end:match[1]])
				s.held = s.held[match[1]:]
				continue
			}
			if s.err == nil && len(window) < maxEndpointEvent && !eventEnd.Match(window) {
				return
			}
		}
		end := bytes.IndexAny(s.held, "\r\n") + 1
		if s.midLine = end == 0; s.midLine {
			end = len(s.held)
		}
		s.ready.Write(s.held[:end])
		s.held = s.held[end:]
	}
}

func mayBeginEndpoint(b []byte) bool {
	return slices.ContainsFunc(endpointStarts, func(start string) bool {
		n := min(len(b), len(start))
		return string(b[:n]) == start[:n]
	})
}
