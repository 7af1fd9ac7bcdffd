package upstream

import (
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
	r.Proto, r.ProtoMajor, r.ProtoMinor, r.Host = "HTTP/1.1", 1, 1, r.URL.Host
	if from != nil {
		r.Host, r.RemoteAddr, r.TLS = from.Host, from.RemoteAddr, from.TLS
	}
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
			if value := recover(); value != nil {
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
		w.Flush()
		err = nil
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

// pipeWriter turns what a handler writes into a response.
type pipeWriter struct {
	header http.Header
	body   *io.PipeWriter
	head   bool
	// response is the reader's once begun is closed.
	response http.Response
	begun    chan struct{}
	flushed  bool
}

func (w *pipeWriter) Header() http.Header { return w.header }

func (w *pipeWriter) WriteHeader(status int) {
	if w.response.StatusCode != 0 || status < http.StatusOK {
		return
	}
	w.response.StatusCode, w.response.Header, w.response.ContentLength = status, w.header.Clone(), -1
	if length, err := strconv.ParseUint(w.header.Get("Content-Length"), 10, 63); err == nil && !w.head {
		w.response.ContentLength = int64(length)
	}
}

func (w *pipeWriter) Write(b []byte) (int, error) {
	if w.WriteHeader(http.StatusOK); len(b) == 0 {
		return 0, nil
	}
	if !w.flushed {
		if _, set := w.response.Header["Content-Type"]; !set && w.response.Header["Content-Encoding"] == nil {
			w.response.Header.Set("Content-Type", http.DetectContentType(b))
		}
		w.Flush()
	}
	if w.head {
		return len(b), nil
	}
	return w.body.Write(b)
}

// Flush implements http.Flusher. Only the header can be waiting.
func (w *pipeWriter) Flush() {
	if w.WriteHeader(http.StatusOK); !w.flushed {
		w.flushed = true
		close(w.begun)
	}
}
