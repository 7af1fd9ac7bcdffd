package inprocess

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
)

// bufferSize is how much of a response waits for Flush or the handler's return, as in
// net/http. If the handler panics before either, the caller has seen none of it.
const bufferSize = 4 << 10

// responseWriter turns what a handler writes into a response.
type responseWriter struct {
	header http.Header
	body   *io.PipeWriter
	isHead bool
	// status is zero until the header is written.
	status int
	// declared is the Content-Length that the handler has set, or -1.
	declared int64
	written  int64
	buffer   []byte

	// The first flush closes ready. From then on response belongs to the caller.
	response http.Response
	ready    chan struct{}
	flushed  bool
}

func newResponseWriter(body *io.PipeWriter, method string) *responseWriter {
	return &responseWriter{header: http.Header{}, body: body, isHead: method == http.MethodHead, ready: make(chan struct{})}
}

func (w *responseWriter) Header() http.Header { return w.header }

func (w *responseWriter) WriteHeader(status int) {
	if w.status != 0 {
		return
	}
	if status < 100 || status > 999 {
		panic(fmt.Sprintf("invalid WriteHeader code %d", status)) // as net/http does
	}
	if status < http.StatusOK && status != http.StatusSwitchingProtocols {
		return
	}
	w.status, w.declared = status, -1
	if length, err := strconv.ParseUint(w.header.Get("Content-Length"), 10, 63); err == nil && w.hasBody() {
		w.declared = int64(length)
	}
	w.response.StatusCode, w.response.Status = status, http.StatusText(status)
	w.response.Header, w.response.ContentLength = w.header.Clone(), w.declared
}

func (w *responseWriter) hasBody() bool {
	return !w.isHead && w.status != http.StatusNoContent && w.status != http.StatusNotModified
}

func (w *responseWriter) Write(b []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	switch {
	case w.isHead, len(b) == 0:
		return len(b), nil
	case !w.hasBody():
		return 0, http.ErrBodyNotAllowed
	case w.declared >= 0 && w.written+int64(len(b)) > w.declared:
		return 0, http.ErrContentLength
	}
	w.written += int64(len(b))
	n := min(len(b), bufferSize-len(w.buffer))
	w.buffer = append(w.buffer, b[:n]...)
	if n == len(b) {
		return n, nil
	}
	if err := w.FlushError(); err != nil {
		return 0, err
	}
	rest, err := w.body.Write(b[n:])
	return n + rest, err
}

// Flush implements http.Flusher.
func (w *responseWriter) Flush() { _ = w.FlushError() } // the next write fails too

// FlushError is what http.ResponseController calls.
func (w *responseWriter) FlushError() error {
	w.WriteHeader(http.StatusOK)
	if !w.flushed {
		h := w.response.Header
		if _, set := h["Content-Type"]; !set && h["Content-Encoding"] == nil && len(w.buffer) > 0 {
			h.Set("Content-Type", http.DetectContentType(w.buffer))
		}
		w.flushed = true
		close(w.ready)
	}
	if len(w.buffer) == 0 {
		return nil
	}
	_, err := w.body.Write(w.buffer)
	w.buffer = w.buffer[:0]
	return err
}

// finish completes the response after the handler has returned. It fails if the handler wrote
// less than its Content-Length promised.
func (w *responseWriter) finish() error {
	w.WriteHeader(http.StatusOK)
	if w.written < w.declared {
		return io.ErrUnexpectedEOF
	}
	if !w.flushed && w.hasBody() {
		w.response.ContentLength = w.written
		w.response.Header.Set("Content-Length", strconv.FormatInt(w.written, 10))
	}
	return w.FlushError()
}
