package config

import (
	"time"

	"github.com/toolgw/toolgw/internal/config/secret"
)

// The structs below have the shape of the file, and are the only list of its
// keys. The decoder reads their tags; those on a list apply to its items.
//
//	yaml      the key
//	doc       one line for people
//	default   the value when the key is absent, as it would be written
//	required  the key must be there when its parent is
//	enum      the allowed words, separated by commas
//	min, max  the allowed range, as it would be written
//	empty     an empty string is allowed
//	policy    "all" or "some" of what it holds is part of the policy's text

type file struct {
	Listen    field[string]        `yaml:"listen" doc:"The address that agents call: HOST:PORT or unix:PATH."`
	Mode      field[string]        `yaml:"mode" policy:"all" default:"enforce" enum:"enforce,observe" doc:"Observe forwards every call, and records what enforce would have done."`
	TLS       field[serverTLS]     `yaml:"tls" doc:"Serves agents over HTTPS."`
	Hosts     list[string]         `yaml:"hosts" doc:"Host headers accepted besides the loopback ones; * accepts all."`
	Origins   list[string]         `yaml:"origins" doc:"The web pages that may call besides the loopback ones, with CORS; * accepts all."`
	Secret    list[secret.Text]    `yaml:"secret" doc:"32 bytes or more, from which every key derives. A list rotates it, newest first."`
	Requests  field[fileRequests]  `yaml:"requests" doc:"Bounds on requests and stored answers."`
	Audit     field[fileAudit]     `yaml:"audit" doc:"The audit log."`
	Admin     field[fileAdmin]     `yaml:"admin" doc:"The operators' listener."`
	Store     field[fileStore]     `yaml:"store" doc:"Where actions, revocations and the audit log are kept."`
	Auth      field[fileAuth]      `yaml:"auth" required:"write auth: {} to accept only the tokens that toolgw token makes, or auth: {anonymous: true}" doc:"The credentials that agents may use."`
	Policies  list[string]         `yaml:"policies" doc:"Files that hold more rules."`
	Rules     list[fileRule]       `yaml:"rules" policy:"all" doc:"Rules that judge every call."`
	Loop      field[fileLoop]      `yaml:"loop" policy:"all" doc:"When a write that its tool keeps refusing is a loop."`
	Approvals field[fileApprovals] `yaml:"approvals" policy:"all" doc:"What all approvals share."`
	Notify    list[fileHook]       `yaml:"notify" doc:"Webhooks that are told of approvals, unknown outcomes, halts and opened breakers."`
	Upstreams named[fileUpstream]  `yaml:"upstreams" policy:"some" required:"name an API and give its url" doc:"The APIs behind the gateway, by name."`

	// wrapped is set by ForCommand.
	wrapped bool
}

type serverTLS struct {
	CertFile     field[string] `yaml:"cert_file" required:"give the path of a PEM certificate" doc:"The listener's PEM certificate chain."`
	KeyFile      field[string] `yaml:"key_file" required:"give the path of a PEM private key" doc:"The certificate's PEM private key."`
	ClientCAFile field[string] `yaml:"client_ca_file" doc:"Requires of every client a certificate from these PEM authorities."`
}

type clientTLS struct {
	CAFile     field[string] `yaml:"ca_file" doc:"PEM authorities to trust in place of the system's."`
	CertFile   field[string] `yaml:"cert_file" doc:"The gateway's PEM client certificate."`
	KeyFile    field[string] `yaml:"key_file" doc:"The client certificate's PEM private key."`
	ServerName field[string] `yaml:"server_name" doc:"The name expected in the server's certificate, if not the URL's host."`
}

type fileRequests struct {
	MaxBody     field[size]          `yaml:"max_body" default:"10MiB" min:"1B" max:"1GiB" doc:"The largest request body that a policy can read, before and after decompression."`
	MaxUpload   field[size]          `yaml:"max_upload" default:"1GiB" min:"1B" max:"1024GiB" doc:"The largest request body that no policy reads."`
	SpoolDir    field[string]        `yaml:"spool_dir" doc:"The folder for bodies over max_body while they pass; the system's temporary folder when absent."`
	MaxDepth    field[int]           `yaml:"max_depth" default:"200" min:"1" max:"10000" doc:"The deepest nesting of JSON in a request."`
	ReadTimeout field[time.Duration] `yaml:"read_timeout" default:"5s" min:"1ms" max:"1h" doc:"The time for a request's headers, and the longest silence in its body."`
	MaxStored   field[size]          `yaml:"max_stored" default:"1MiB" min:"1B" max:"256MiB" doc:"The largest response that is kept for replay."`

	MaxCalls       field[int]  `yaml:"max_calls" default:"4096" min:"1" max:"1000000" doc:"The most calls that one gateway serves at once."`
	MaxBuffered    field[size] `yaml:"max_buffered" default:"256MiB" min:"1B" max:"1024GiB" doc:"The most bytes of large request bodies that one gateway holds at once, and of large answers that wait to be read."`
	MaxSpooled     field[size] `yaml:"max_spooled" default:"4GiB" min:"1B" max:"1048576GiB" doc:"The most bytes of uploads that one gateway keeps in spool_dir at once."`
	MaxConnections field[int]  `yaml:"max_connections" default:"16384" min:"1" max:"1000000" doc:"The most connections that each listener keeps open."`
}

type fileAudit struct {
	Retention field[time.Duration] `yaml:"retention" default:"30d" min:"1s" max:"36500d" doc:"How long records are kept."`
	File      field[string]        `yaml:"file" empty:"ok" doc:"A file that also gets every record; - is standard output."`
	Mask      list[string]         `yaml:"mask" enum:"emails,phones" doc:"Personal data to mask, besides secrets and card numbers."`
}

type fileAdmin struct {
	Listen    field[string]       `yaml:"listen" doc:"The address of the admin API and the health checks."`
	TLS       field[serverTLS]    `yaml:"tls" doc:"Serves operators over HTTPS."`
	Operators named[fileOperator] `yaml:"operators" doc:"Who may use the admin API, by name. When absent, one token derives from the secret."`
}

type fileOperator struct {
	Token field[secret.Text] `yaml:"token" required:"give 16 bytes or more" doc:"The operator's bearer token, 16 bytes or more."`
	Can   list[Permission]   `yaml:"can" enum:"view,approve,operate" doc:"What the operator may do; everything when absent."`
}

type fileStore struct {
	Dir           field[string]        `yaml:"dir" doc:"The folder of the embedded store."`
	Redis         field[secret.Text]   `yaml:"redis" doc:"The URL of a Redis to use in place of dir."`
	TLS           field[clientTLS]     `yaml:"tls" doc:"How to connect to a rediss:// URL."`
	Replicas      field[int]           `yaml:"replicas" default:"0" min:"0" max:"100" doc:"How many Redis replicas must confirm each write to the store."`
	AllowEviction field[bool]          `yaml:"allow_eviction" default:"false" doc:"Accepts a Redis that may evict keys, and so forget actions."`
	Lease         field[time.Duration] `yaml:"lease" default:"10s" min:"100ms" max:"1h" doc:"How soon a dead gateway's running calls turn unknown."`
}

type fileAuth struct {
	Anonymous     field[bool]              `yaml:"anonymous" default:"false" doc:"Lets a caller with no gateway credential in as the agent anonymous."`
	APIKeys       named[fileAPIKey]        `yaml:"api_keys" doc:"Fixed credentials, by agent."`
	JWT           list[fileIssuer]         `yaml:"jwt" doc:"The issuers whose JWTs are accepted."`
	Introspection field[fileIntrospection] `yaml:"introspection" doc:"A server that is asked about every token that nothing else claims."`
	AuthZEN       field[fileAuthZEN]       `yaml:"authzen" doc:"A decision point that is asked about every call."`
}

type fileAPIKey struct {
	Key    field[secret.Text] `yaml:"key" required:"give 16 bytes or more" doc:"The agent's key, 16 bytes or more."`
	Scopes list[string]       `yaml:"scopes" doc:"The scopes that the key carries."`
}

type fileIssuer struct {
	Issuer        field[string]      `yaml:"issuer" required:"give the iss claim of its tokens" doc:"The iss claim of its tokens."`
	Audience      field[string]      `yaml:"audience" required:"give the aud claim that its tokens have for this gateway" doc:"A value that the aud claim must hold."`
	JWKSURL       field[string]      `yaml:"jwks_url" doc:"Where the issuer publishes its keys; found by OpenID discovery when no keys are given."`
	PublicKeyFile field[string]      `yaml:"public_key_file" doc:"A PEM file of the issuer's public keys or certificates."`
	HMACSecret    field[secret.Text] `yaml:"hmac_secret" doc:"A secret shared with the issuer, 32 bytes or more."`
	TLS           field[clientTLS]   `yaml:"tls" doc:"How to connect to jwks_url."`
	Claims        field[fileClaims]  `yaml:"claims" doc:"The claims to read in place of the standard ones."`
}

type fileClaims struct {
	Agent  field[string] `yaml:"agent" doc:"The claim that names the agent."`
	User   field[string] `yaml:"user" doc:"The claim that names the user."`
	Run    field[string] `yaml:"run" doc:"The claim that names the run."`
	Scopes field[string] `yaml:"scopes" doc:"The claim that lists the scopes."`
}

type fileUpstream struct {
	URL         field[string]          `yaml:"url" doc:"The API's base URL. Its query goes with every call, and an agent cannot change it."`
	Command     list[string]           `yaml:"command" empty:"ok" doc:"A stdio MCP server to start, in place of url: a program and its arguments."`
	Handler     field[bool]            `yaml:"handler" default:"false" doc:"Sends its calls to the handler that a Go program gave the gateway, in place of url."`
	Env         named[secret.Text]     `yaml:"env" empty:"ok" doc:"Environment variables for command."`
	Processes   field[fileProcesses]   `yaml:"processes" doc:"Bounds on the processes of command."`
	Protocol    field[string]          `yaml:"protocol" default:"http" enum:"http,mcp" doc:"What the upstream speaks."`
	Merge       list[fileMember]       `yaml:"merge" policy:"all" doc:"MCP upstreams whose tools are offered together, in place of url."`
	Pin         field[bool]            `yaml:"pin" policy:"all" default:"false" doc:"Refuses an MCP tool whose definition has changed, until an operator accepts it."`
	Path        field[string]          `yaml:"path" doc:"Where it is mounted, stripped before forwarding; /NAME when absent."`
	Headers     named[secret.Text]     `yaml:"headers" doc:"Headers set on every call, replacing the agent's."`
	OAuth       field[fileOAuth]       `yaml:"oauth" doc:"Has the gateway get the upstream's access token."`
	TLS         field[clientTLS]       `yaml:"tls" doc:"How to connect over HTTPS."`
	Mode        field[string]          `yaml:"mode" policy:"all" enum:"enforce,observe" doc:"Replaces the top-level mode."`
	Concurrency field[fileConcurrency] `yaml:"concurrency" policy:"all" doc:"Caps the calls that are open at once."`
	Unlisted    field[string]          `yaml:"unlisted" policy:"all" enum:"allow,deny" doc:"What a call that matches no tool gets; deny when tools is present, else allow."`
	Tools       named[fileTool]        `yaml:"tools" policy:"some" doc:"The upstream's operations, by name."`

	PreserveHost field[bool] `yaml:"preserve_host" default:"false" doc:"Sends the agent's Host header in place of the url's."`
	guards
	settings
}

type fileTool struct {
	Match    field[string]       `yaml:"match" policy:"all" doc:"The method and path, such as POST /orders/{order}/refunds."`
	When     field[string]       `yaml:"when" policy:"all" doc:"A CEL condition that narrows match, so that several tools can share a route."`
	Schema   field[fileSchema]   `yaml:"schema" policy:"all" doc:"What the tool's arguments and results must look like."`
	Approval field[fileApproval] `yaml:"approval" policy:"all" doc:"Makes calls wait for an operator; {} means always."`
	Lock     field[string]       `yaml:"lock" policy:"all" doc:"A {{ }} template; writes whose lock is equal run one at a time."`
	Verify   field[fileVerify]   `yaml:"verify" doc:"How to find out what became of an action whose outcome is unknown."`
	Undo     field[fileSideCall] `yaml:"undo" doc:"The call that takes an action back in a rollback."`
	guards
	settings
}

// guards are the keys of which both an upstream's and a tool's apply.
type guards struct {
	Allow  field[string]   `yaml:"allow" policy:"all" doc:"A CEL condition that a call must meet."`
	Limits list[fileLimit] `yaml:"limits" policy:"all" doc:"Bounds on how many calls are made, or on what they cost."`
}

// settings are the keys that a tool inherits from its upstream and may override.
type settings struct {
	Effect      field[string]        `yaml:"effect" policy:"all" doc:"What repeating a call would do: read, idempotent, write, or a {{ }} that gives one. Follows the method when absent."`
	Timeout     field[time.Duration] `yaml:"timeout" default:"60s" min:"1ms" max:"1d" doc:"The time until the answer is whole; for a stream, the longest silence."`
	Hold        field[time.Duration] `yaml:"hold" default:"3s" max:"1h" doc:"How long a call waits for a twin, a lock, an approval or a place in the queue."`
	Retries     field[int]           `yaml:"retries" default:"2" min:"0" max:"10" doc:"How often to resend, where that is safe."`
	KeyHeader   field[string]        `yaml:"key_header" empty:"ok" doc:"The idempotency header that the upstream honours, which makes resending safe."`
	NotRunOn    list[int]            `yaml:"not_run_on" min:"500" max:"599" doc:"The 5xx statuses which prove that nothing ran."`
	FailedWhen  field[string]        `yaml:"failed_when" policy:"all" doc:"A CEL condition under which an answer, of any status, proves that nothing was done."`
	UnknownWhen field[string]        `yaml:"unknown_when" policy:"all" doc:"A CEL condition under which an answer leaves the outcome unknown."`
	IsError     field[string]        `yaml:"is_error" default:"failed" enum:"failed,unknown" doc:"What an MCP result with isError proves: that nothing happened, or nothing."`
	Breaker     field[fileBreaker]   `yaml:"breaker" doc:"When to stop calling an upstream that fails."`
	Fallback    list[fileFallback]   `yaml:"fallback" doc:"What to try, in order, when the upstream fails."`
	Dedupe      field[fileDedupe]    `yaml:"dedupe" policy:"all" doc:"What makes two calls one action."`
	Loop        field[fileLoop]      `yaml:"loop" policy:"all" doc:"When a write that its tool keeps refusing is a loop."`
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
	Ignore   list[string]         `yaml:"ignore" doc:"Paths that may differ between a call and its retry, such as args.note."`
	Headers  list[string]         `yaml:"headers" doc:"Headers that make a call another action when they differ."`
	Identity field[string]        `yaml:"identity" doc:"A {{ }} template; calls with the same identity are one action, whoever makes them."`
	Sets     field[string]        `yaml:"sets" doc:"A {{ }} template that names what the call overwrites."`
	Repeat   field[Repeat]        `yaml:"repeat" enum:"token,approval,never" doc:"How an agent can do a finished action again on purpose; token when absent, or never with identity."`
	Answer   field[Answer]        `yaml:"answer" enum:"replay,notice" doc:"What the retry of a finished action gets."`
}
