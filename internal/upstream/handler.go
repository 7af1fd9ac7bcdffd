package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"runtime/debug"
	"strconv"
	"strings"
)

// Local is a handler in this process that stands in for an upstream's server.
type Local struct {
	Handler http.Handler
	Log     *slog.Logger
}

// roundTrip runs the handler on a goroutine of its own, so that a time-out ends the
// wait even if the handler ignores it. The answer ends only when the handler has
// returned: a panic after its last byte still leaves the outcome unknown. from is
// the agent's request, or nil.
func (l *Local) roundTrip(r, from *http.Request) (response *http.Response, sent bool, err error) {
	ctx := r.Context()
	if ctx.Err() != nil {
		return nil, false, context.Cause(ctx)
	}
	r.Header = r.Header.Clone() // the handler may outlive the call
	if r.Header.Get("User-Agent") == "" {
		r.Header.Del("User-Agent")
	}
	if r.ContentLength > 0 {
		r.Header.Set("Content-Length", strconv.FormatInt(r.ContentLength, 10))
	}
	if from == nil {
		from = &http.Request{Host: "localhost"} // which guards against DNS rebinding let through
	}
	r.Proto, r.ProtoMajor, r.ProtoMinor = "HTTP/1.1", 1, 1
	r.Host, r.RemoteAddr, r.TLS = cmp.Or(r.Host, from.Host), from.RemoteAddr, from.TLS
	r.URL.Scheme, r.URL.Host, r.URL.Path = "", "", "/"+strings.TrimPrefix(r.URL.Path, "/")
	r.RequestURI = r.URL.RequestURI()

	reader, writer := io.Pipe()
	w := &pipeWriter{header: http.Header{}, body: writer, head: r.Method == http.MethodHead, begun: make(chan struct{})}
	w.response.Body = reader
	failed := make(chan error, 1)
	go func() {
		stop := context.AfterFunc(ctx, func() { writer.CloseWithError(context.Cause(ctx)) })
		err := errors.New("the handler did not return")
		defer func() {
			if value := recover(); value == http.ErrAbortHandler { //nolint:errorlint // as net/http compares it
				err = http.ErrAbortHandler
			} else if value != nil {
				err = fmt.Errorf("the handler panicked: %v", value)
				// The value may hold a secret, so it goes only to the audit log, redacted.
				l.Log.Error("the handler panicked, so its outcome is unknown", "stack", string(debug.Stack()))
			}
			if stop(); err != nil {
				failed <- err
			}
			writer.CloseWithError(err)
		}()
		l.Handler.ServeHTTP(w, r)
		err = w.finish()
	}()
	select {
	case <-w.begun:
		return &w.response, true, nil
	case err := <-failed:
		return nil, true, err
	case <-ctx.Done():
		return nil, true, context.Cause(ctx)
	}
}

// heldSize is how much of an answer waits for Flush or the handler's return, as in
// net/http. If the handler panics before either, the agent has seen none of it.
const heldSize = 4 << 10

// pipeWriter turns what a handler writes into a response.
type pipeWriter struct {
	header http.Header
	body   *io.PipeWriter
	head   bool
	// status is zero until the header is written, and declared is -1 for no length.
	status            int
	declared, written int64
	held              []byte
	// response is the reader's once begun is closed.
	response http.Response
	begun    chan struct{}
	flushed  bool
}

func (w *pipeWriter) Header() http.Header { return w.header }

func (w *pipeWriter) WriteHeader(status int) {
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
	w.response.StatusCode, w.response.Header, w.response.ContentLength = status, w.header.Clone(), w.declared
}

func (w *pipeWriter) hasBody() bool {
	return !w.head && w.status != http.StatusNoContent && w.status != http.StatusNotModified
}

func (w *pipeWriter) Write(b []byte) (int, error) {
	switch w.WriteHeader(http.StatusOK); {
	case w.head, len(b) == 0:
		return len(b), nil
	case !w.hasBody():
		return 0, http.ErrBodyNotAllowed
	case w.declared >= 0 && w.written+int64(len(b)) > w.declared:
		return 0, http.ErrContentLength
	}
	w.written += int64(len(b))
	n := min(len(b), heldSize-len(w.held))
	if w.held = append(w.held, b[:n]...); n == len(b) {
		return n, nil
	}
	if err := w.FlushError(); err != nil {
		return 0, err
	}
	rest, err := w.body.Write(b[n:])
	return n + rest, err
}

// Flush implements http.Flusher.
func (w *pipeWriter) Flush() { _ = w.FlushError() } // the next write fails too

// FlushError is what http.ResponseController calls.
func (w *pipeWriter) FlushError() (err error) {
	if w.WriteHeader(http.StatusOK); !w.flushed {
		h := w.response.Header
		if _, set := h["Content-Type"]; !set && h["Content-Encoding"] == nil && len(w.held) > 0 {
			h.Set("Content-Type", http.DetectContentType(w.held))
		}
		w.flushed = true
		close(w.begun)
	}
	if len(w.held) > 0 {
		_, err = w.body.Write(w.held)
		w.held = w.held[:0]
	}
	return err
}

// finish follows the handler's return. An answer that is shorter than it said is broken.
func (w *pipeWriter) finish() error {
	if w.WriteHeader(http.StatusOK); w.written < w.declared {
		return io.ErrUnexpectedEOF
	}
	if !w.flushed && w.hasBody() {
		w.response.ContentLength = w.written
		w.response.Header.Set("Content-Length", strconv.FormatInt(w.written, 10))
	}
	return w.FlushError()
}
