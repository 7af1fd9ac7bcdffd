package gateway_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/toolgw/toolgw/test/rig"
)

// endless is a context that never ends, and counts the child contexts that are still attached to it.
type endless struct {
	context.Context
	done     chan struct{}
	children atomic.Int64
}

func (e *endless) Done() <-chan struct{} { return e.done }

// AfterFunc is how package context attaches a child to a parent of a foreign type.
func (e *endless) AfterFunc(func()) (stop func() bool) {
	e.children.Add(1)
	return func() bool { e.children.Add(-1); return true }
}

// An adapter that is not a net/http server may give every request the same context.
func TestCallsLeaveNothingOnAContextThatOutlivesThem(t *testing.T) {
	w := wrap(t, "", nil)
	ctx := &endless{Context: context.Background(), done: make(chan struct{})}
	for method, status := range map[string]int{http.MethodGet: http.StatusOK, http.MethodPost: http.StatusCreated} {
		answer := httptest.NewRecorder()
		w.Handler().ServeHTTP(answer, w.request(method, "/refunds").WithContext(ctx))
		rig.Equal(t, "the status", answer.Code, status)
		rig.Equal(t, "contexts left by a "+method, ctx.children.Load(), 0)
	}
}
