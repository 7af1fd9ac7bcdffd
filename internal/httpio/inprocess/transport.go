// Package inprocess sends HTTP requests to a handler in the same process, with no
// connection in between. The gateway calls an upstream that is a Go handler this way, and
// the console calls the admin API.
package inprocess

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

// Transport is an http.RoundTripper that calls a handler.
//
// The handler runs on a goroutine of its own, so the request's context ends the wait even if
// the handler ignores it. The response is streamed, and its body ends only when the handler has
// returned. A panic, even after the last byte, is therefore an error for the reader.
type Transport struct {
	Handler http.Handler
	// Log receives the stack of a handler that panics.
	Log *slog.Logger
	// WaitForHandler makes a RoundTrip that fails, and the Close of a response's body, wait
	// until the handler has returned. Without it the handler may outlive the request.
	WaitForHandler bool
}

// RoundTrip implements http.RoundTripper. The handler is called exactly once, and sees the
// Host, RemoteAddr and TLS that the caller has put in r.
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancel(r.Context())
	reader, writer := io.Pipe()
	w := newResponseWriter(writer, r.Method)
	request, returned := asReceived(ctx, r), make(chan struct{})
	failed := make(chan error, 1)
	go t.serve(w, request, func(err error) {
		if err != nil {
			failed <- err
		}
		writer.CloseWithError(err)
		close(returned)
	})
	end := func() {
		cancel()
		if t.WaitForHandler {
			<-returned
		}
	}

	select {
	case <-w.ready:
		w.response.Body = body{PipeReader: reader, end: end}
		return &w.response, nil
	case err := <-failed:
		end()
		return nil, err
	case <-ctx.Done():
		end()
		return nil, context.Cause(ctx)
	}
}

// serve runs the handler. However that ends, it calls done, with nil if the response is whole.
func (t *Transport) serve(w *responseWriter, r *http.Request, done func(error)) {
	ctx := r.Context()
	stop := context.AfterFunc(ctx, func() { w.body.CloseWithError(context.Cause(ctx)) })
	err := errors.New("the handler did not return") // stands after runtime.Goexit
	defer func() {
		if value := recover(); value != nil {
			err = t.panicError(value)
		}
		stop()
		done(err)
	}()
	t.Handler.ServeHTTP(w, r)
	err = w.finish()
}

func (t *Transport) panicError(value any) error {
	if value == http.ErrAbortHandler { //nolint:errorlint // as net/http compares it
		return http.ErrAbortHandler
	}
	// The value may hold a secret, so it is not logged. It goes only into the error, which
	// the caller redacts.
	t.Log.Error("the handler panicked, so its outcome is unknown", "stack", string(debug.Stack()))
	return fmt.Errorf("the handler panicked: %v", value)
}

// asReceived returns a client's request as a server would have parsed it. It is a deep copy,
// because the handler may change it and may outlive the caller.
func asReceived(ctx context.Context, sent *http.Request) *http.Request {
	r := sent.Clone(ctx)
	if r.Body == nil {
		r.Body = http.NoBody
	}
	if r.Header.Get("User-Agent") == "" {
		r.Header.Del("User-Agent")
	}
	if r.ContentLength > 0 {
		r.Header.Set("Content-Length", strconv.FormatInt(r.ContentLength, 10))
	}
	r.Proto, r.ProtoMajor, r.ProtoMinor = "HTTP/1.1", 1, 1
	r.URL.Scheme, r.URL.Host, r.URL.Path = "", "", "/"+strings.TrimPrefix(r.URL.Path, "/")
	r.RequestURI = r.URL.RequestURI()
	return r
}

// body is a response's body. Closing it cancels the handler's context, as hanging up does.
type body struct {
	*io.PipeReader
	end func()
}

func (b body) Close() error {
	defer b.end()
	return b.PipeReader.Close()
}
