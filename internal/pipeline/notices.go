package pipeline

import (
	"cmp"
	"fmt"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/ops/notify"
)

// noticeOf tells of a call, from its redacted story. what completes "A call of the
// agent to the tool".
func noticeOf(story *audit.Call, id, what, command string) notify.Data {
	return notify.Data{
		ID: id, Command: command, CallID: story.CallID, Agent: story.Agent, User: story.User, Run: story.Run,
		Upstream: story.Upstream, Tool: story.Tool, Method: story.Method, Path: story.Path, Args: story.Args,
		Summary: fmt.Sprintf("A call of %s to %s (%s) %s: %s", story.Agent, story.Upstream, cmp.Or(story.Tool, story.Method+" "+story.Path), what, id),
	}
}

func unknownNotice(story *audit.Call, action string) notify.Data {
	return noticeOf(story, action, "has an unknown outcome", "toolgw calls show "+action)
}
