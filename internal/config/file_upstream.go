package config

import (
	"time"

	"github.com/toolgw/toolgw/internal/config/secret"
)

type fileUpstream struct {
	URL         field[string]          `yaml:"url" doc:"The API's base URL. Its query goes with every call, and an agent cannot change it."`
	Command     list[string]           `yaml:"command" empty:"ok" doc:"A stdio MCP server to start, in place of url: a program and its arguments."`
	Handler     field[bool]            `yaml:"handler" default:"false" doc:"Sends calls to the http.Handler of a Go program that embeds the gateway, in place of url."`
	Env         named[secret.Text]     `yaml:"env" empty:"ok" doc:"Environment variables for command."`
	Processes   field[fileProcesses]   `yaml:"processes" doc:"Bounds on the processes of command."`
	Protocol    field[string]          `yaml:"protocol" default:"http" enum:"http,mcp" doc:"What the upstream speaks."`
	Merge       list[fileMember]       `yaml:"merge" policy:"all" doc:"MCP upstreams whose tools are offered together, in place of url."`
	Pin         field[bool]            `yaml:"pin" policy:"all" default:"false" doc:"Refuses an MCP tool whose definition has changed, until an operator accepts it."`
	Path        field[string]          `yaml:"path" doc:"The path under which agents reach the upstream, removed before forwarding; /NAME when absent."`
	Headers     named[secret.Text]     `yaml:"headers" doc:"Headers set on every call, replacing the agent's. A {{ }} is filled in from the caller."`
	DropHeaders list[string]           `yaml:"drop_headers" policy:"all" doc:"Headers of the agent's that neither the policy nor the upstream gets."`
	SigV4       field[fileSigV4]       `yaml:"sigv4" doc:"Makes the gateway sign each request with AWS Signature Version 4."`
	OAuth       field[fileOAuth]       `yaml:"oauth" doc:"Makes the gateway fetch an OAuth access token for the upstream."`
	TLS         field[clientTLS]       `yaml:"tls" doc:"How to connect over HTTPS."`
	Mode        field[string]          `yaml:"mode" policy:"all" enum:"enforce,observe" doc:"Replaces the top-level mode."`
	Concurrency field[fileConcurrency] `yaml:"concurrency" policy:"all" doc:"Caps the calls that are open at once."`
	Unlisted    field[string]          `yaml:"unlisted" policy:"all" enum:"allow,deny" doc:"Whether a call that matches no tool is allowed; deny when tools is present, else allow."`
	Methods     list[string]           `yaml:"methods" policy:"all" doc:"The MCP methods that are allowed besides the tools, such as resources/* and prompts/*."`
	Tools       named[fileTool]        `yaml:"tools" policy:"some" doc:"The upstream's operations, by name."`

	PreserveHost field[bool]  `yaml:"preserve_host" default:"false" doc:"Sends the agent's Host header in place of the url's."`
	PassCookies  list[string] `yaml:"pass_cookies" doc:"Cookies that the agent gets unsealed although the gateway holds the upstream's credential; * means all."`
	Pass401      field[bool]  `yaml:"pass_401" default:"false" doc:"Gives agents the upstream's own 401 or 403, although it seems to refuse the gateway's credential."`
	guards
	settings
}

type fileTool struct {
	Match    field[string]       `yaml:"match" policy:"all" doc:"The method and path, such as POST /orders/{order}/refunds."`
	When     field[string]       `yaml:"when" policy:"all" doc:"A CEL condition that narrows match, so that several tools can share a route."`
	Schema   field[fileSchema]   `yaml:"schema" policy:"all" doc:"What the tool's arguments and results must look like."`
	Approval field[fileApproval] `yaml:"approval" policy:"all" doc:"Makes calls wait for an operator; {} means always."`
	Lock     field[string]       `yaml:"lock" policy:"all" doc:"A {{ }} template that names a lock. Writes that give the same name run one at a time."`
	Verify   field[fileVerify]   `yaml:"verify" doc:"How to find out what became of an action whose outcome is unknown."`
	Undo     field[fileUndo]     `yaml:"undo" doc:"The call that undoes an action in a rollback."`
	guards
	settings
}

// guards are the keys that add up: a call must pass both its upstream's and its tool's.
type guards struct {
	Allow  field[string]   `yaml:"allow" policy:"all" doc:"A CEL condition that a call must meet."`
	Limits list[fileLimit] `yaml:"limits" policy:"all" doc:"Bounds on how many calls are made, or on what they cost."`
}

// settings are the keys that a tool inherits from its upstream and may override.
type settings struct {
	Effect      field[string]        `yaml:"effect" policy:"all" doc:"What repeating a call would do: read, idempotent, write, or a {{ }} that gives one. Follows the method when absent."`
	Run         field[string]        `yaml:"run" policy:"all" empty:"ok" doc:"A {{ }} template that names the run of a call which names none."`
	Timeout     field[time.Duration] `yaml:"timeout" default:"60s" min:"1ms" max:"1d" doc:"How long to wait for the whole answer; for a stream, the longest pause."`
	Hold        field[time.Duration] `yaml:"hold" default:"3s" max:"1h" doc:"How long a call waits for an equal call that is running, a lock, an approval, a result from verify or a place in the queue."`
	Retries     field[int]           `yaml:"retries" default:"2" min:"0" max:"10" doc:"How many times to resend a call, where that is safe."`
	KeyHeader   field[string]        `yaml:"key_header" empty:"ok" doc:"The idempotency header that the upstream honours, which makes resending safe."`
	KeyLifetime field[time.Duration] `yaml:"key_lifetime" default:"1h" min:"1ms" max:"3650d" doc:"How long the upstream remembers a key from key_header. An unknown action is not resent after that."`
	NotRunOn    list[int]            `yaml:"not_run_on" min:"500" max:"599" doc:"The 5xx statuses which prove that nothing ran."`
	FailedWhen  field[string]        `yaml:"failed_when" policy:"all" doc:"A CEL condition under which an answer, of any status, proves that nothing was done."`
	UnknownWhen field[string]        `yaml:"unknown_when" policy:"all" doc:"A CEL condition under which an answer leaves the outcome unknown."`
	IsError     field[string]        `yaml:"is_error" default:"failed" enum:"failed,unknown" doc:"The outcome of an MCP tool's error: a result with isError, or a JSON-RPC error. With failed a write may be sent again; with unknown it is not, since it may have run."`
	Breaker     field[fileBreaker]   `yaml:"breaker" doc:"When to stop calling an upstream that fails."`
	Fallback    list[fileFallback]   `yaml:"fallback" doc:"What to try, in order, when the upstream fails."`
	Dedupe      field[fileDedupe]    `yaml:"dedupe" policy:"all" doc:"What makes two calls one action."`
	Loop        field[fileLoop]      `yaml:"loop" policy:"all" doc:"Stops an agent that keeps sending a write that its tool refuses."`
	Resume      field[string]        `yaml:"resume" default:"replay" enum:"replay,live" doc:"Whether a later launch of a run gets the answers that an earlier one got, or calls the tool again."`
	Queue       field[fileQueue]     `yaml:"queue" policy:"all" doc:"Keeps a write that has not run because its tool is away, and sends it when the tool is back."`
	Redact      list[string]         `yaml:"redact" doc:"Paths to keep out of the audit log, such as args.customer.address."`
}

type fileBreaker struct {
	Failures field[int]           `yaml:"failures" default:"5" min:"0" max:"1000000" doc:"The failures in a row that open the breaker; 0 never opens it."`
	Cooldown field[time.Duration] `yaml:"cooldown" default:"10s" min:"1ms" max:"1d" doc:"How long it stays open before a trial call."`
}

type fileFallback struct {
	URL      field[string]        `yaml:"url" doc:"Another base URL of the same API."`
	Headers  named[secret.Text]   `yaml:"headers" doc:"Headers for url, in place of the upstream's."`
	Tool     field[string]        `yaml:"tool" doc:"Another MCP tool to call with the same arguments, at url or else on the same server."`
	Upstream field[string]        `yaml:"upstream" doc:"Another MCP upstream to call, with its own credentials, in place of url."`
	Stale    field[time.Duration] `yaml:"stale" min:"1ms" max:"365d" doc:"Serves the caller's last good answer to the same read, up to this old."`
	Static   field[fileStatic]    `yaml:"static" doc:"Serves a fixed answer to a read."`
}

type fileStatic struct {
	Status      field[int]    `yaml:"status" default:"200" min:"200" max:"599" doc:"The answer's status."`
	Body        field[body]   `yaml:"body" doc:"The answer's body: a string is sent as text, anything else as JSON."`
	ContentType field[string] `yaml:"content_type" doc:"The answer's Content-Type; follows the body when absent."`
}

type fileDedupe struct {
	Window   field[time.Duration] `yaml:"window" min:"1ms" max:"3650d" doc:"How long an action is remembered after it completes."`
	By       field[By]            `yaml:"by" default:"content" enum:"content,retry,key,required_key" doc:"Which calls are deduplicated."`
	Keys     field[string]        `yaml:"keys" default:"use" enum:"use,ignore" doc:"With ignore, equal calls are one action whatever idempotency keys they have."`
	Ignore   list[string]         `yaml:"ignore" doc:"Paths that may differ between a call and its retry, such as args.note."`
	Headers  list[string]         `yaml:"headers" doc:"Headers in which two calls must also agree to be one action."`
	Identity field[string]        `yaml:"identity" doc:"A {{ }} template; calls with the same identity are one action, whoever makes them."`
	Sets     field[string]        `yaml:"sets" doc:"A {{ }} template that names what the call overwrites."`
	Repeat   field[Repeat]        `yaml:"repeat" enum:"token,approval,never" doc:"How an agent can do a finished action again on purpose; token when absent, or never with identity."`
	Answer   field[Answer]        `yaml:"answer" enum:"replay,notice" doc:"What the retry of a finished action gets: the first answer again (replay), or a notice that it is already done."`
}

type fileProcesses struct {
	Max  field[int]           `yaml:"max" default:"16" min:"1" max:"10000" doc:"The most processes that run at once."`
	Per  field[string]        `yaml:"per" default:"session" enum:"session,caller" doc:"Whether sessions that are open at once get a process each, or a caller's sessions share one."`
	Idle field[time.Duration] `yaml:"idle" default:"10m" min:"1ms" max:"365d" doc:"How long an unused process is kept."`
}

type fileMember struct {
	Upstream field[string] `yaml:"upstream" policy:"all" required:"name an MCP upstream" doc:"The MCP upstream whose tools are offered."`
	Prefix   field[string] `yaml:"prefix" policy:"all" doc:"Text that is put before the name of each of its tools."`
}
