package config

import (
	"time"

	"github.com/toolgw/toolgw/internal/config/secret"
)

// The structs in file*.go mirror the file, and are the only list of its keys. The
// decoder and the JSON Schemas are driven by their tags. Tags on a list apply to its items.
//
//	yaml      the key
//	doc       the description that editors show
//	default   the value when the key is absent, as it would be written
//	required  the key must be there when its parent is; the tag is the advice if it is not
//	enum      the allowed words, separated by commas
//	min, max  the allowed range, as it would be written
//	empty     an empty string is allowed
//	policy    "all" or "some" of the key's content goes into Policy.Text

type file struct {
	Listen     field[string]         `yaml:"listen" doc:"The address that agents call: HOST:PORT or unix:PATH."`
	Mode       field[string]         `yaml:"mode" policy:"all" default:"enforce" enum:"enforce,observe" doc:"With observe, every call is forwarded, and the audit log records what enforce would have done."`
	TLS        field[serverTLS]      `yaml:"tls" doc:"Serves agents over HTTPS."`
	Hosts      list[string]          `yaml:"hosts" doc:"Host headers accepted besides the loopback ones; * accepts all."`
	Origins    list[string]          `yaml:"origins" doc:"The origins of web pages that may call the gateway, besides loopback ones. They get CORS headers; * accepts all."`
	Proxy      field[fileProxy]      `yaml:"proxy" policy:"all" doc:"Makes the agents' listener a forward proxy too."`
	Secret     list[secret.Text]     `yaml:"secret" doc:"A secret of 32 bytes or more, from which the gateway derives its keys. To rotate it, give a list with the newest first."`
	Requests   field[fileRequests]   `yaml:"requests" doc:"Bounds on requests and stored answers."`
	Audit      field[fileAudit]      `yaml:"audit" doc:"The audit log."`
	Admin      field[fileAdmin]      `yaml:"admin" doc:"The operators' listener."`
	Store      field[fileStore]      `yaml:"store" doc:"Where actions, revocations and the audit log are kept."`
	History    field[fileHistory]    `yaml:"history" doc:"Where records, journals and kept answers go once they leave Redis."`
	Auth       field[fileAuth]       `yaml:"auth" required:"write auth: {} to accept only the tokens that toolgw token makes, or auth: {anonymous: true}" doc:"The credentials that agents may use."`
	Policies   list[string]          `yaml:"policies" doc:"Files that hold more rules."`
	Rules      list[fileRule]        `yaml:"rules" policy:"all" doc:"Rules that judge every call."`
	Loop       field[fileLoop]       `yaml:"loop" policy:"all" doc:"Stops an agent that keeps sending a write that its tool refuses."`
	Approvals  field[fileApprovals]  `yaml:"approvals" policy:"all" doc:"Settings that apply to all approvals."`
	Deliveries field[fileDeliveries] `yaml:"deliveries" doc:"Bounds on the writes that wait in the queue."`
	Runs       field[fileRuns]       `yaml:"runs" doc:"Settings that apply to all runs."`
	Notify     list[fileHook]        `yaml:"notify" doc:"Webhooks that are told of approvals, unknown outcomes, halts and opened breakers."`
	Upstreams  named[fileUpstream]   `yaml:"upstreams" policy:"some" doc:"The APIs behind the gateway, by name. It is required unless proxy.others is pass or guard."`

	// wrapped is set by ForCommand, for toolgw stdio. It is not a key.
	wrapped bool
	// urls are the values that are URLs with a ${} in them. The decoder sets it. It is not a key.
	urls []field[string]
}

type serverTLS struct {
	CertFile     field[string] `yaml:"cert_file" required:"give the path of a PEM certificate" doc:"The listener's PEM certificate chain."`
	KeyFile      field[string] `yaml:"key_file" required:"give the path of a PEM private key" doc:"The certificate's PEM private key."`
	ClientCAFile field[string] `yaml:"client_ca_file" doc:"A PEM file of certificate authorities. Every client must present a certificate from one of them."`
}

type clientTLS struct {
	CAFile     field[string] `yaml:"ca_file" doc:"A PEM file of certificate authorities to trust in place of the system's."`
	CertFile   field[string] `yaml:"cert_file" doc:"The gateway's PEM client certificate."`
	KeyFile    field[string] `yaml:"key_file" doc:"The client certificate's PEM private key."`
	ServerName field[string] `yaml:"server_name" doc:"The name expected in the server's certificate, if not the URL's host."`
}

type fileRequests struct {
	MaxBody     field[size]          `yaml:"max_body" default:"10MiB" min:"1B" max:"1GiB" doc:"The largest request body that a policy can read, before and after decompression."`
	MaxUpload   field[size]          `yaml:"max_upload" default:"1GiB" min:"1B" max:"1024GiB" doc:"The largest request body that no policy reads."`
	SpoolDir    field[string]        `yaml:"spool_dir" doc:"The folder that holds bodies over max_body while they are forwarded; the system's temporary folder when absent."`
	MaxDepth    field[int]           `yaml:"max_depth" default:"200" min:"1" max:"10000" doc:"The deepest nesting of JSON in a request."`
	ReadTimeout field[time.Duration] `yaml:"read_timeout" default:"5s" min:"1ms" max:"1h" doc:"How long a client may take to send a request's headers, and how long it may pause while sending the body."`
	MaxStored   field[size]          `yaml:"max_stored" default:"1MiB" min:"1B" max:"256MiB" doc:"The largest response that is kept for replay."`

	MaxCalls       field[int]  `yaml:"max_calls" default:"4096" min:"1" max:"1000000" doc:"The most calls that one gateway serves at once."`
	MaxBuffered    field[size] `yaml:"max_buffered" default:"256MiB" min:"1B" max:"1024GiB" doc:"The most memory that one gateway uses for large request bodies, once parsed, and for large answers. Together they get half as much again."`
	MaxSpooled     field[size] `yaml:"max_spooled" default:"4GiB" min:"1B" max:"1048576GiB" doc:"The most bytes of uploads that one gateway keeps in spool_dir at once."`
	MaxConnections field[int]  `yaml:"max_connections" default:"16384" min:"1" max:"1000000" doc:"The most connections that each listener keeps open. It is lowered to fit the limit on open files."`
}

type fileAudit struct {
	Retention  field[time.Duration] `yaml:"retention" default:"30d" min:"1s" max:"36500d" doc:"How long records are kept."`
	File       field[string]        `yaml:"file" empty:"ok" doc:"A file that also gets every record; - is standard output."`
	Mask       list[fileMask]       `yaml:"mask" enum:"emails,phones" doc:"What to mask besides secrets and card numbers."`
	MaxPayload field[size]          `yaml:"max_payload" default:"16KiB" min:"64B" max:"1MiB" doc:"How much of a call's arguments, and of its result, a record keeps."`
}

// fileMask is a word such as emails, or a mapping with a pattern.
type fileMask struct {
	word    field[string]
	Pattern field[string] `yaml:"pattern" required:"give a regular expression such as 'EMP-[0-9]{6}'" doc:"A regular expression in RE2's syntax, whose matches are masked."`
}

func (m *fileMask) short() slot { return &m.word }

type fileHistory struct {
	Postgres field[secret.Text] `yaml:"postgres" doc:"The URL of a PostgreSQL database. It needs store.redis."`
}

type fileStore struct {
	Dir           field[string]        `yaml:"dir" doc:"The folder of the embedded store."`
	Redis         field[secret.Text]   `yaml:"redis" doc:"The URL of a Redis to use in place of dir."`
	TLS           field[clientTLS]     `yaml:"tls" doc:"How to connect to a rediss:// URL."`
	Replicas      field[int]           `yaml:"replicas" min:"0" max:"100" doc:"How many Redis replicas must confirm each write to the store. When absent, 1 while the primary has a replica, and otherwise 0."`
	OnLoss        field[string]        `yaml:"on_loss" default:"refuse" enum:"refuse,continue" doc:"Whether writes are refused until toolgw store accept, or go on, once the store has lost data."`
	AllowEviction field[bool]          `yaml:"allow_eviction" default:"false" doc:"Accepts a Redis that may evict keys, and so forget actions."`
	Lease         field[time.Duration] `yaml:"lease" default:"10s" min:"100ms" max:"1h" doc:"How long after a gateway dies its running calls are marked as having an unknown outcome."`
}
