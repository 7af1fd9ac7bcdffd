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
	data := aboutCall(record)
	data.ID, data.Command = id, command
	data.Summary = summarize(data, what)
	return data
}

func aboutCall(record *audit.Call) notify.Data {
	args := record.Args
	if len(args) > maxTold {
		args = plainRedactor.Body("application/json", args, nil, maxTold)
	}
	return notify.Data{
		CallID: record.CallID, Agent: record.Agent, User: record.User, Run: record.Run,
		Upstream: record.Upstream, Tool: record.Tool, Method: record.Method, Path: record.Path, Args: args, AgentReason: record.AgentReason,
	}
}

func summarize(d notify.Data, what string) string {
	return fmt.Sprintf("A call of %s to %s (%s) %s: %s", d.Agent, d.Upstream, cmp.Or(d.Tool, d.Method+" "+d.Path), what, d.ID)
}

// unknownNotice names the call and not its action, because a decision is made on the attempt that was seen.
func unknownNotice(record *audit.Call) notify.Data {
	return noticeOf(record, record.CallID, "has an unknown outcome", "toolgw calls show "+record.CallID)
}
