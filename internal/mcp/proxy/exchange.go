package proxy

import (
	"context"
	"net/http"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// exchange is one message and its answer. It is the call's pipeline.Target.
type exchange struct {
	*inbound
	index int
	out   *outbound
	call  *call.Call
	// ctx ends when the agent hangs up, or cancels the request.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// cancelled ends only with a cancellation, also one that comes after a hang-up.
	cancelled     context.Context
	markCancelled context.CancelFunc

	// These are set by Parse. message is nil for a GET or a DELETE.
	message   *protocol.Message
	tool      *config.Tool
	owner     string
	session   session
	legacy    *legacy // the session, if it is one of 2024-11-05
	transport http.Header
	tracked   string // its name in running
	// resumes is the request whose stream a GET resumes.
	resumes awaited
	prefix  string // of its tools' names at the merged upstream that it lists them for
}

func (in *inbound) exchange(c *call.Call, index int, out *outbound) *exchange {
	return &exchange{inbound: in, index: index, out: out, call: c}
}

// run takes the message through the pipeline and answers it.
func (x *exchange) run(ctx context.Context) {
	// Not cancelled here: a stream outlasts the call, and ends with the request.
	x.ctx, x.cancel = context.WithCancelCause(ctx)
	x.cancelled, x.markCancelled = context.WithCancel(context.Background())
	defer x.untrack()
	answer := x.Do(x.ctx, x.call, x)
	if answer.OnLoss != nil && x.tracked != "" {
		if x.answered.Add(x.tracked, answer.OnLoss); x.cancelled.Err() != nil {
			x.noteLoss(x.tracked)
		}
	}
	if answer.Reply != nil {
		answer.Reply.Give(answer)
	} else {
		x.answer(answer, nil)
	}
}

// stateless reports whether the agent speaks a revision without sessions.
func (x *exchange) stateless() bool {
	return x.message != nil && x.message.Version() >= protocol.Stateless
}

func (x *exchange) is(method string) bool { return x.message != nil && x.message.Method == method }
