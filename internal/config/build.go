package config

import (
	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/redact"
)

// build turns a decoded file into a Config. It checks what the decoder cannot see in a
// single key, such as whether two keys exclude each other.
//
// Each part has a builder that holds only what that part needs. A builder reports a
// mistake and goes on, so its result may be incomplete until r.err has been checked.
// Warnings are listed in the order of the steps.
func build(f *file, home folder, o Overrides, r *report) (*Config, error) {
	f.Mode = fromFlag("--mode", o.Mode).or(f.Mode)
	if f.Mode.value != "enforce" && f.Mode.value != "observe" && o.Mode != "" {
		r.fail(f.Mode.origin, "must be enforce or observe")
	}
	known := &knownSecrets{}
	secrets := secretReader{report: r, known: known}
	pem := pemReader{report: r, folder: home}
	auth := authBuilder{report: r, secrets: secrets, pem: pem, owners: map[string]string{}}
	store := storeBuilder{report: r, known: known, pem: pem, folder: home}
	upstreams := upstreamBuilder{
		report: r, secrets: secrets, pem: pem, folder: home, mode: f.Mode,
		commands: commandBuilder{report: r, known: known, dir: home.dir, wrapped: f.wrapped},
		defaults: toolDefaults{loop: f.Loop, approvalExpires: f.Approvals.value.Expires},
	}

	c := &Config{
		TLS:        pem.serverTLS(f.TLS),
		Hosts:      buildHosts(r, f.Hosts),
		Origins:    buildOrigins(r, f.Origins),
		Secrets:    secrets.gatewaySecrets(f.Secret, o.Secret),
		Requests:   buildRequests(f.Requests.value, home),
		Audit:      buildAudit(r, f.Audit.value, home),
		Admin:      auth.admin(f.Admin.value, f.Auth.value),
		Store:      store.build(f.Store.value, o),
		Auth:       auth.build(f.Auth.value),
		Approvals:  Approvals{MaxPending: f.Approvals.value.MaxPending.value},
		Deliveries: Deliveries{MaxQueued: int64(f.Deliveries.value.MaxQueued.value), MaxBytes: int64(f.Deliveries.value.MaxBytes.value)},
		Runs:       Runs{Keep: f.Runs.value.Keep.value, MaxKept: int64(f.Runs.value.MaxKept.value)},
	}
	// The rules of policy files join those in f, so that the policy's version covers them.
	c.Rules, f.Rules = ruleBuilder{report: r, folder: home, admin: c.Admin}.build(f.Rules, f.Policies)
	c.Hooks = hookBuilder{report: r, secrets: secrets}.build(f.Notify)
	upstreams.admin = c.Admin
	requireUpstreams(r, f)
	c.Upstreams = upstreams.build(f.Upstreams)
	c.Listen, c.Admin.Listen = listenBuilder{report: r, folder: home}.build(f, o)
	c.History = store.history(f.History.value, c.Store)
	if o.LocalToken != "" {
		c.Admin.LocalToken = secrets.read(fromFlag("LocalToken", secret.New(o.LocalToken)), minCredential)
	}
	if !c.Store.Redis.IsZero() && len(c.Secrets) == 0 {
		r.fail(f.Secret.origin, "is required with Redis, so that all replicas share it; make one with: openssl rand -base64 32")
	}
	if err := r.err(); err != nil {
		return nil, err
	}

	if o.LocalProxy && !f.Proxy.set {
		f.Proxy = localProxy(c)
	}
	c.Proxy = buildProxy(r, f.Proxy, c)
	c.OtherHosts = buildOthers(upstreams, c)
	warnOfNeedsTogether(r, c)
	known.addURLs(f.urls)
	lendRedact(c.Upstreams)
	markArgumentUse(c.Upstreams, c.Rules)
	c.Steps = stepUsesOf(c)
	c.Known, c.Warnings, c.Policy, c.Sources = secretTexts(known.values), r.warnings, policyOf(f, known.values), home.sources
	c.Variables = home.variables
	return c, nil
}

func buildRequests(f fileRequests, home folder) Requests {
	requests := Requests{
		MaxBody:     int64(f.MaxBody.value),
		MaxUpload:   int64(f.MaxUpload.value),
		MaxDepth:    f.MaxDepth.value,
		ReadTimeout: f.ReadTimeout.value,
		MaxStored:   int64(f.MaxStored.value),

		MaxCalls:       int64(f.MaxCalls.value),
		MaxBuffered:    int64(f.MaxBuffered.value),
		MaxSpooled:     int64(f.MaxSpooled.value),
		MaxConnections: int64(f.MaxConnections.value),
	}
	if f.SpoolDir.set {
		requests.SpoolDir = home.path(f.SpoolDir.value)
	}
	return requests
}

func buildAudit(r *report, f fileAudit, home folder) Audit {
	audit := Audit{Retention: f.Retention.value, File: f.File.value, MaxPayload: int(f.MaxPayload.value)}
	for _, mask := range values(f.Mask) {
		audit.MaskEmails = audit.MaskEmails || mask.word.value == "emails"
		audit.MaskPhones = audit.MaskPhones || mask.word.value == "phones"
		if mask.Pattern.value == "" {
			continue
		}
		pattern, err := redact.ParsePattern(mask.Pattern.value)
		if err != nil {
			r.fail(mask.Pattern.origin, "%v", err)
		}
		audit.MaskPatterns = append(audit.MaskPatterns, pattern)
	}
	if audit.File != "" && audit.File != "-" {
		audit.File = home.path(audit.File)
	}
	return audit
}
