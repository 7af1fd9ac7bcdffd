package pipelinetest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/pipeline"
)

// Sent is one line of a tool's ledger.
type Sent struct {
	Number int // from 1
	Time   time.Time
	// Target is the method, the path and the query, as in "GET /orders?page=2".
	Target  string
	Body    string
	Header  http.Header
	Attempt pipeline.Attempt
}

// Handler answers a request that is in the ledger. ctx ends with the attempt's time-out.
type Handler func(ctx context.Context, sent Sent) call.Result

// Tool is a fake tool. It carries out every request that it gets, and never deduplicates.
type Tool struct {
	t *testing.T

	mu       sync.Mutex
	handlers []Handler
	ledger   []Sent
}

// Answer sets how the tool answers its next requests. The last handler stays. A tool that has
// been given none answers with OK.
func (tool *Tool) Answer(handlers ...Handler) {
	tool.mu.Lock()
	defer tool.mu.Unlock()
	tool.handlers = handlers
}

func (tool *Tool) serve(ctx context.Context, sent Sent) call.Result {
	tool.mu.Lock()
	sent.Number = len(tool.ledger) + 1
	tool.ledger = append(tool.ledger, sent)
	handler := OK
	if len(tool.handlers) > 0 {
		handler = tool.handlers[0]
	}
	if len(tool.handlers) > 1 {
		tool.handlers = tool.handlers[1:]
	}
	tool.mu.Unlock()
	return handler(ctx, sent)
}

// Ledger lets all work go as far as it can without time passing, and returns every attempt so far.
func (tool *Tool) Ledger() []Sent {
	synctest.Wait()
	tool.mu.Lock()
	defer tool.mu.Unlock()
	return slices.Clone(tool.ledger)
}

// WantSent fails the test unless the ledger has n attempts, and returns them.
func (tool *Tool) WantSent(n int) []Sent {
	tool.t.Helper()
	ledger := tool.Ledger()
	if len(ledger) != n {
		tool.t.Fatalf("the tool's ledger has %d requests, want %d", len(ledger), n)
	}
	return ledger
}

// OK answers 200 with {"id":"obj_N"}.
func OK(ctx context.Context, sent Sent) call.Result {
	return JSON(http.StatusOK, fmt.Sprintf(`{"id":"obj_%d"}`, sent.Number))(ctx, sent)
}

// JSON returns a handler with one answer. A 4xx has failed, a 503 has not run, and any other 5xx
// has an unknown outcome.
func JSON(status int, body string) Handler {
	return func(context.Context, Sent) call.Result {
		result := call.Result{Outcome: call.Done, Faulty: status >= http.StatusInternalServerError, Response: &call.Response{
			Status: status, Header: http.Header{"Content-Type": {"application/json"}}, Body: []byte(body), NotFound: status == http.StatusNotFound,
		}}
		switch {
		case status == http.StatusServiceUnavailable:
			result.Outcome = call.NotRun
		case result.Faulty:
			result.Outcome = call.Unknown
		case status >= http.StatusBadRequest:
			result.Outcome, result.Final = call.Failed, status != http.StatusTooManyRequests
		}
		return result
	}
}

// Status is JSON with an empty object.
func Status(status int) Handler { return JSON(status, "{}") }

// WithHeader adds a header to a handler's answer.
func WithHeader(handler Handler, name, value string) Handler {
	return func(ctx context.Context, sent Sent) call.Result {
		result := handler(ctx, sent)
		result.Response.Header.Set(name, value)
		return result
	}
}

// Drop loses the answer after the request has been carried out.
func Drop(context.Context, Sent) call.Result {
	return call.Result{Outcome: call.Unknown, Faulty: true, Err: errors.New("the connection broke")}
}

// Unreachable is a tool to which no connection can be made. The attempt is in the ledger all the same.
func Unreachable(context.Context, Sent) call.Result {
	return call.Result{Outcome: call.NotRun, Faulty: true, Err: errors.New("the connection was refused")}
}

// After returns a handler that works for some time before it answers, or else times out.
func After(work time.Duration, handler Handler) Handler {
	return func(ctx context.Context, sent Sent) call.Result {
		select {
		case <-time.After(work):
			return handler(ctx, sent)
		case <-ctx.Done():
			timedOut := errors.Is(ctx.Err(), context.DeadlineExceeded)
			return call.Result{Outcome: call.Unknown, Err: ctx.Err(), Faulty: timedOut, TimedOut: timedOut}
		}
	}
}

// Relay returns a handler that begins to relay its answer to the agent, and then ends as handler does.
func Relay(handler Handler) Handler {
	return func(ctx context.Context, sent Sent) call.Result {
		sent.Attempt.Live(false, nil)
		result := handler(ctx, sent)
		result.Relayed, result.Reply = true, stream{}
		return result
	}
}

// stream is the call.Reply of a relayed answer.
type stream struct{}

func (stream) Give(call.Answer) {}

// Hang never answers.
func Hang(ctx context.Context, sent Sent) call.Result { return After(math.MaxInt64, nil)(ctx, sent) }
