package proxy

import (
	"context"
	"sync"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// detour is the response to a write that came on a stream which the agent has resumed. Many
// servers move a stream to whoever resumes it, so the gateway's own would stay silent, and
// leave the write unknown.
type detour struct {
	Call     string `json:"call"`
	Response []byte `json:"response"`
}

// detours holds the writes that wait for a response. The zero value is empty.
type detours struct {
	byCall sync.Map // of chan *protocol.Message
}

// expect returns where a call's response arrives if it makes a detour, until forget is called.
func (d *detours) expect(callID string) (_ <-chan *protocol.Message, forget func()) {
	responses := make(chan *protocol.Message, 1)
	d.byCall.Store(callID, responses)
	return responses, func() { d.byCall.CompareAndDelete(callID, responses) }
}

// deliver reports whether the write was waiting in this gateway.
func (d *detours) deliver(made detour) bool {
	responses, waiting := d.byCall.LoadAndDelete(made.Call)
	if m, err := protocol.Parse(made.Response); waiting && err == nil {
		responses.(chan *protocol.Message) <- m
	}
	return waiting
}

// passBack takes a response to its write, on whichever replica that waits.
func (s *Server) passBack(ctx context.Context, made detour) {
	if !s.detours.deliver(made) && s.store.Shared() {
		_ = s.signal(ctx, signal{Detour: &made}) // or the write runs into its time-out
	}
}
