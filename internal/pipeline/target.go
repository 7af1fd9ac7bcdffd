package pipeline

import (
	"context"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/pipeline/limit"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/upstream"
)

// Target is a protocol's side of one call. The pipeline knows the protocol only through it.
type Target interface {
	// Destination returns the call's upstream if the request is known to be an ordinary call
	// before its body is read. The call then takes its place first, so that a gateway which is
	// full reads nothing. With nil, the place is taken after Parse, by Parsed.Class.
	Destination() *config.Upstream
	// Parse reads the request into c and finds its tool. It is called only for a caller who is
	// authenticated. It must not send anything to an upstream itself, because the call may have
	// no place yet: that is for a Resolver, or for another call through Do.
	Parse(c *call.Call) (Parsed, *call.Problem)
	Sender
}

// Sender sends a call.
type Sender interface {
	// Send sends the call once. It may relay a long answer to the agent as it
	// comes, but must hold back the answer's end until Do has returned.
	Send(ctx context.Context, attempt Attempt) call.Result
}

// Parsed is what an adapter knows of a request beyond the fields of its call.
type Parsed struct {
	// Tool may be nil if Parse has returned a problem.
	Tool *config.Tool
	// Class is the bound that the call counts against while it runs.
	Class limit.Resource
	// Label stands for the tool in metrics and spans, if the tool's name should not.
	Label string
	// Resolver is set if the upstream has to be asked about the call before it is judged.
	Resolver Resolver
	// HeedsBreaker is set for a message that does not count towards its upstream's breaker, but must not
	// be sent while that is open, such as a request for the list of tools.
	HeedsBreaker bool
	// ResultMayComeLater is set if the tool may answer with a handle, such as an MCP task,
	// and deliver its result by another call, where the rules on answers would not see it.
	ResultMayComeLater bool
	// Queued is set if the call has waited for others of the same request, as in an MCP batch.
	Queued bool
}

// Resolver completes a call with what only its upstream can say, such as whether a tool is
// read-only or still matches its pin.
type Resolver interface {
	// Resolve is called once the call has its place and its caller is known not to be revoked.
	// breaker is the refusal of an open breaker, or nil. While it is set, the upstream must not
	// be asked. asked describes a question that failed, and is otherwise zero. ctx ends when the agent
	// leaves or is revoked.
	Resolve(ctx context.Context, c *call.Call, breaker *call.Problem) (asked call.Result, _ *call.Problem)
}

// Attempt is one sending of a call.
type Attempt struct {
	Endpoint *upstream.Endpoint
	// Grant goes in every request to Endpoint.
	Grant    upstream.Grant
	Fallback call.FallbackKind
	// Tool is the tool that a fallback names in place of the call's own.
	Tool string
	// Upstream is the one that a fallback names in place of the call's own.
	Upstream string
	// Deadline is when the answer must be whole, or have become a stream. Nothing
	// may be sent after it.
	Deadline time.Time
	// Extend moves the deadline to one time-out from now, and returns it. After an error the old
	// one stands. It may be called from one goroutine at a time, until Send returns.
	Extend func() (time.Time, error)
	// Key goes in the tool's key_header.
	Key string
	// IfMatch is the ETag of the object that an operator approved.
	IfMatch string
	// Harmless is set if it does not matter that the tool gets the call twice.
	Harmless bool
	// InDoubt is set if an earlier attempt may have run.
	InDoubt bool
	// Cancellable is set if the agent's cancellation may be passed on to the tool. It is not set
	// for a write that is remembered, because cancelling would leave its outcome unknown.
	Cancellable bool
	// Late takes an answer that comes after Send has returned. It is nil for a read.
	Late *Late
	// Keep has writes stored together with the call's record, before the agent has its answer.
	// It may be called until Send returns.
	Keep func([]store.Write)
	// Agent ends when the agent has left or has lost its access.
	Agent context.Context
	// Live must be called when the answer starts to be relayed, before Send returns.
	// faulty is as in call.Result. carriesWrite may be nil. It reports, on any goroutine, whether
	// the answer to another call's write is due on this stream, as it can be in an MCP session.
	Live func(faulty bool, carriesWrite func() bool)
	// Whole forbids relaying, because the answer must be judged before the agent sees any of it.
	// Up to requests.max_body of it is then kept.
	Whole bool
	// MostKept is the size up to which a relayed answer is kept, if that is more than requests.max_stored.
	MostKept int64
}
