package proxy

import (
	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/pipeline"
)

const metaTraceparent = "traceparent"

var _ pipeline.Traced = (*exchange)(nil)

// Traceparent implements pipeline.Traced.
func (x *exchange) Traceparent() string {
	if x.message == nil {
		return ""
	}
	return x.message.Params.Object("_meta").Text(metaTraceparent)
}

// ReplaceTraceparent implements pipeline.Traced.
func (x *exchange) ReplaceTraceparent(traceparent string) {
	if x.Traceparent() != "" {
		x.message = x.message.With("params", x.message.Params.WithMeta(metaTraceparent, protocol.Quote(traceparent)).JSON())
	}
}
