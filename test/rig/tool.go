package rig

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
)

// Request is one entry of a tool's ledger.
type Request struct {
	Number int // from 1
	Method string
	URI    string
	Host   string
	Header http.Header
	Body   string
}

// Handler answers a request that is already in the ledger.
type Handler func(w http.ResponseWriter, r *http.Request, entry Request)

// Tool is an HTTP API that performs every request it gets, and never deduplicates.
type Tool struct {
	*httptest.Server
	t testing.TB

	mu      sync.Mutex
	handler Handler
	ledger  []Request
}

// NewTool starts a tool. A nil handler means Created.
func NewTool(t testing.TB, handler Handler) *Tool {
	tool := NewUnstartedTool(t, handler)
	tool.Start()
	return tool
}

// NewUnstartedTool returns a tool for the test to set up and start.
func NewUnstartedTool(t testing.TB, handler Handler) *Tool {
	tool := &Tool{t: t, handler: handler}
	tool.Server = httptest.NewUnstartedServer(http.HandlerFunc(tool.serve))
	t.Cleanup(func() { tool.CloseClientConnections(); tool.Close() })
	return tool
}

func (tool *Tool) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	tool.mu.Lock()
	entry := Request{len(tool.ledger) + 1, r.Method, r.RequestURI, r.Host, r.Header.Clone(), string(body)}
	tool.ledger = append(tool.ledger, entry)
	handler := tool.handler
	tool.mu.Unlock()
	if handler == nil {
		handler = Created
	}
	handler(w, r, entry)
}

// Answer changes how the tool answers from now on.
func (tool *Tool) Answer(handler Handler) {
	tool.mu.Lock()
	defer tool.mu.Unlock()
	tool.handler = handler
}

// Requests returns the whole ledger.
func (tool *Tool) Requests() []Request {
	tool.mu.Lock()
	defer tool.mu.Unlock()
	return slices.Clone(tool.ledger)
}

// Effects returns the requests that changed something: all but the GETs.
func (tool *Tool) Effects() []Request {
	return slices.DeleteFunc(tool.Requests(), func(r Request) bool { return r.Method == http.MethodGet })
}

// WantEffects fails the test unless the ledger has n effects.
func (tool *Tool) WantEffects(n int) {
	tool.t.Helper()
	if effects := tool.Effects(); len(effects) != n {
		tool.t.Fatalf("the tool's ledger has %d effects, want %d", len(effects), n)
	}
}

// AwaitRequests waits until the ledger has n requests.
func (tool *Tool) AwaitRequests(n int) {
	tool.t.Helper()
	Until(tool.t, fmt.Sprintf("the tool has %d requests", n), func() bool { return len(tool.Requests()) >= n })
}

// Created answers 201, or 200 to a GET, with {"id":"obj_N"}.
func Created(w http.ResponseWriter, r *http.Request, entry Request) {
	status := http.StatusCreated
	if r.Method == http.MethodGet {
		status = http.StatusOK
	}
	JSON(status, fmt.Sprintf(`{"id":"obj_%d"}`, entry.Number))(w, r, entry)
}

// JSON returns a handler that always gives this status and JSON body.
func JSON(status int, body string) Handler {
	return func(w http.ResponseWriter, _ *http.Request, _ Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// Drop breaks the connection after the effect has happened.
func Drop(http.ResponseWriter, *http.Request, Request) { panic(http.ErrAbortHandler) }

// Held returns a handler that blocks until release is called, and then answers like Created.
func Held(t testing.TB) (handler Handler, release func()) {
	gate := make(chan struct{})
	return func(w http.ResponseWriter, r *http.Request, entry Request) {
		select {
		case <-gate:
			Created(w, r, entry)
		case <-t.Context().Done():
		}
	}, sync.OnceFunc(func() { close(gate) })
}
