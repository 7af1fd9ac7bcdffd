package proxy

import (
	"context"
	"sync"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// rerouted is the response to a write that came on a stream which the agent has resumed. Many
// servers move a stream to whoever resumes it. The gateway's own connection then stays silent, and
// without this response the write's outcome would be unknown.
type rerouted struct {
	// Call is the id of the write's call.
	Call     string `json:"call"`
	Response []byte `json:"response"`
}

// reroutedResponses takes such responses to the writes that wait for them.
type reroutedResponses struct {
	signals signals
	byCall  sync.Map // of chan *protocol.Message
}

// expect returns the channel on which a call's response arrives if it is rerouted, until stop is called.
func (rs *reroutedResponses) expect(callID string) (_ <-chan *protocol.Message, stop func()) {
	responses := make(chan *protocol.Message, 1)
	rs.byCall.Store(callID, responses)
	return responses, func() { rs.byCall.CompareAndDelete(callID, responses) }
}

// pass takes a response to its write, on whichever replica that waits.
func (rs *reroutedResponses) pass(ctx context.Context, r rerouted) {
	if !rs.deliver(r) && rs.signals.hasReplicas() {
		_ = rs.signals.send(ctx, signal{Rerouted: &r}) // if this fails, the write runs into its time-out
	}
}

// deliver takes a response to its write, and reports whether that was waiting in this gateway.
func (rs *reroutedResponses) deliver(r rerouted) bool {
	responses, waiting := rs.byCall.LoadAndDelete(r.Call)
	if m, err := protocol.Parse(r.Response); waiting && err == nil {
		responses.(chan *protocol.Message) <- m
	}
	return waiting
}
