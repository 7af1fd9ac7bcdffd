package pipeline

import (
	"cmp"
	"fmt"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/ops/notify"
)

// noticeOf returns the notice about a call, from its redacted record. what completes the sentence
// "A call of AGENT to TOOL", and command is the one that shows more.
func noticeOf(record *audit.Call, id, what, command string) notify.Data {
	return notify.Data{
		ID: id, Command: command, CallID: record.CallID, Agent: record.Agent, User: record.User, Run: record.Run,
		Upstream: record.Upstream, Tool: record.Tool, Method: record.Method, Path: record.Path, Args: record.Args,
		Summary: fmt.Sprintf("A call of %s to %s (%s) %s: %s", record.Agent, record.Upstream, cmp.Or(record.Tool, record.Method+" "+record.Path), what, id),
	}
}

func unknownNotice(record *audit.Call, action string) notify.Data {
	return noticeOf(record, action, "has an unknown outcome", "toolgw calls show "+action)
}
