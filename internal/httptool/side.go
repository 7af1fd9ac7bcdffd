package httptool

import (
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/httpio/spool"
	"github.com/toolgw/toolgw/internal/pipeline"
)

// Side returns the target of a side call. Its answer is read whole, so it needs no
// agent to write to.
func Side(cfg *config.Config, c *call.Call, tool *config.Tool) pipeline.Sender {
	return &exchange{config: cfg, upstream: tool.Upstream, call: c, tool: tool, path: c.Path, body: spool.Of(c.Body.Bytes)}
}
