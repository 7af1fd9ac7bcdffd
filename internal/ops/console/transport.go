package console

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
)

var errCutShort = errors.New("the answer was cut short")

// inProcess is a transport to a handler. It streams, so that a rollback is shown as
// it goes.
type inProcess struct{ handler http.Handler }

func (t inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancel(r.Context())
	from, to := io.Pipe()
	w := &pipeWriter{PipeWriter: to, header: http.Header{}, begun: make(chan *http.Response, 1)}
	body := &pipeBody{PipeReader: from, cancel: cancel}
	body.handler.Go(func() {
		defer func() {
			// As under net/http, a panic costs one answer and not the process.
			if recover() != nil {
				w.WriteHeader(http.StatusInternalServerError)
				to.CloseWithError(errCutShort)
			}
		}()
		t.handler.ServeHTTP(w, r.WithContext(ctx))
		w.WriteHeader(http.StatusOK)
		to.CloseWithError(nil)
	})
	response := <-w.begun
	response.Body = body
	return response, nil
}

type pipeWriter struct {
	*io.PipeWriter
	header http.Header
	once   sync.Once
	begun  chan *http.Response
}

func (w *pipeWriter) Header() http.Header { return w.header }

func (w *pipeWriter) WriteHeader(status int) {
	w.once.Do(func() {
		w.begun <- &http.Response{StatusCode: status, Status: http.StatusText(status), Header: w.header.Clone()}
	})
}

func (w *pipeWriter) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	return w.PipeWriter.Write(p)
}

func (*pipeWriter) Flush() {}

type pipeBody struct {
	*io.PipeReader
	cancel  context.CancelFunc
	handler sync.WaitGroup
}

// Close waits for the handler, which must not outlive the config that it serves.
func (b *pipeBody) Close() error {
	b.cancel()
	defer b.handler.Wait()
	return b.PipeReader.Close()
}
