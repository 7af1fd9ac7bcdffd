package config

import (
	"time"

	"github.com/toolgw/toolgw/internal/config/secret"
)

type fileApprovals struct {
	MaxPending field[int]           `yaml:"max_pending" default:"100" min:"1" max:"10000" doc:"The most requests that one agent may have pending."`
	Expires    field[time.Duration] `yaml:"expires" default:"72h" min:"1ms" max:"366d" doc:"How long a request for approval and its decision stay valid, unless the tool sets its own time."`
}

type fileRuns struct {
	Keep field[time.Duration] `yaml:"keep" default:"7d" min:"1s" max:"366d" doc:"How long after a run's last call its answers are kept for a later launch."`

	MaxKept field[size] `yaml:"max_kept" default:"256MiB" min:"1B" max:"1024GiB" doc:"The most bytes of large answers that are kept for one caller in one run."`
}

type fileDeliveries struct {
	MaxQueued field[int]  `yaml:"max_queued" default:"250000" min:"1" max:"10000000" doc:"The most writes that may be queued."`
	MaxBytes  field[size] `yaml:"max_bytes" default:"512MiB" min:"1B" max:"1024GiB" doc:"The most bytes that queued writes may have together."`
}

type fileQueue struct {
	For field[time.Duration] `yaml:"for" required:"give the longest time that a write may wait, such as 24h" min:"1ms" max:"366d" doc:"How long a write may wait for its tool."`
}

type fileApproval struct {
	When    field[string]        `yaml:"when" doc:"The CEL condition under which a call needs approval; always when absent."`
	Expires field[time.Duration] `yaml:"expires" min:"1ms" max:"366d" doc:"How long a request for approval and its decision stay valid."`
	Watch   field[fileWatch]     `yaml:"watch" doc:"A request that reads the object that the call acts on, to show it to the operator and to notice if it changes."`
	Send    field[bool]          `yaml:"send" default:"false" doc:"Makes the gateway send a call as soon as it is approved, even if its agent is gone."`
	fileApprovers
}

// fileApprovers are the keys that say who has to approve.
type fileApprovers struct {
	By    list[string] `yaml:"by" doc:"The groups whose members may approve; any operator with the permission approve when absent."`
	Count field[int]   `yaml:"count" default:"1" min:"1" max:"20" doc:"How many different people must approve."`
}

type fileWatch struct {
	fileSideCall
	Select field[string] `yaml:"select" doc:"A CEL expression on result that gives the only part of the object that must not change; all of it when absent."`
}

type fileSideCall struct {
	Request field[string] `yaml:"request" policy:"written" doc:"For HTTP: a method and a path, with {{ }} in it."`
	Tool    field[string] `yaml:"tool" doc:"For MCP: a tool's name."`
	Args    field[body]   `yaml:"args" policy:"written" doc:"The JSON body or the tool's arguments, with {{ }} in its strings."`

	Upstream field[string]      `yaml:"upstream" doc:"The upstream to call; the tool's own when absent."`
	Headers  named[secret.Text] `yaml:"headers" doc:"Headers to add, with {{ }} in their values."`
}

type fileVerify struct {
	fileSideCall
	Done   field[string]        `yaml:"done" required:"give the condition on result that shows that the action happened" doc:"The CEL condition that shows that the action happened."`
	NotRun field[string]        `yaml:"not_run" doc:"The CEL condition that shows that the action did not happen."`
	After  field[time.Duration] `yaml:"after" max:"30d" doc:"How long the tool could still be working on the action; not_run counts only after that."`
	Result field[body]          `yaml:"result" doc:"The result that the agent gets, and undo reads, when verify finds the action done. Its {{ }} templates read verify's answer."`
	Tries  field[int]           `yaml:"tries" default:"10" min:"1" max:"1000" doc:"How many times to check before an operator is notified."`
}

type fileHook struct {
	URL    field[secret.Text] `yaml:"url" required:"give the receiver's URL" doc:"Where notices are posted."`
	Secret field[secret.Text] `yaml:"secret" doc:"The key that signs each notice, in the Standard Webhooks format."`
	Format field[string]      `yaml:"format" enum:"standard,slack" doc:"The body's format; slack for hooks.slack.com when absent, else standard."`
	Events list[string]       `yaml:"events" enum:"approval.requested,approval.decided,action.unknown,action.delivered,action.expired,agent.halted,breaker.opened,store.lost,store.filling" doc:"The notices to send; all when absent."`
}
