package config

import (
	"cmp"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/config/secret"
)

// resolver turns a decoded file into a snapshot, and checks what no single
// key's tags can. It goes on after an error, so that all are reported together.
type resolver struct {
	*report
	top   *file
	dir   string
	known []string
	// credentials has the path of each API key and operator token, by value.
	credentials map[string]string
}

func resolve(f *file, dir string, o Overrides, rep *report) (*Config, error) {
	r := &resolver{report: rep, top: f, dir: dir, credentials: map[string]string{}}
	requests, audit := f.Requests.value, f.Audit.value
	c := &Config{
		TLS:     r.serverTLS(f.TLS),
		Hosts:   r.hosts(f.Hosts),
		Origins: r.origins(f.Origins),
		Secrets: r.secrets(f.Secret, o),
		Requests: Requests{
			MaxBody:     int64(requests.MaxBody.value),
			MaxUpload:   int64(requests.MaxUpload.value),
			MaxDepth:    requests.MaxDepth.value,
			ReadTimeout: requests.ReadTimeout.value,
			MaxStored:   int64(requests.MaxStored.value),

			MaxCalls:       int64(requests.MaxCalls.value),
			MaxBuffered:    int64(requests.MaxBuffered.value),
			MaxSpooled:     int64(requests.MaxSpooled.value),
			MaxConnections: int64(requests.MaxConnections.value),
		},
		Audit: Audit{
			Retention:  audit.Retention.value,
			File:       r.auditFile(audit.File.value),
			MaskEmails: slices.Contains(values(audit.Mask), "emails"),
			MaskPhones: slices.Contains(values(audit.Mask), "phones"),
		},
		Admin:     Admin{TLS: r.serverTLS(f.Admin.value.TLS), Operators: r.operators(f.Admin.value.Operators)},
		Store:     r.store(f.Store.value, o),
		Auth:      r.auth(f.Auth.value),
		Rules:     r.rules(f),
		Approvals: Approvals{MaxPending: f.Approvals.value.MaxPending.value},
		Hooks:     r.hooks(f.Notify),
		Upstreams: r.upstreams(f.Upstreams),
	}
	if requests.SpoolDir.set {
		c.Requests.SpoolDir = inDir(r.dir, requests.SpoolDir.value)
	}
	c.Listen, c.Admin.Listen = r.listeners(f, o)
	if !c.Store.Redis.IsZero() && len(c.Secrets) == 0 {
		r.fail(f.Secret.origin, "is required with Redis, so that all replicas share it; make one with: openssl rand -base64 32")
	}
	if err := r.err(); err != nil {
		return nil, err
	}
	for _, u := range c.Upstreams {
		for _, t := range u.AllTools() {
			t.ReadsArgs = !t.Exempt && readsArgs(t, t.Allow, c.Rules)
			t.NeedsArgs = !t.Exempt && readsArgs(t, nil, nil)
		}
	}
	c.Known, c.Warnings, c.Policy, c.Sources = r.knownSecrets(), r.warnings, policyOf(f), r.sources
	return c, nil
}

func (r *resolver) auditFile(path string) string {
	if path == "" || path == "-" {
		return path
	}
	return inDir(r.dir, path)
}

func (r *resolver) secrets(l list[secret.Text], o Overrides) []secret.Text {
	if len(l.value) == 0 && o.Secret != "" {
		override := fromFlag("TOOLGW_SECRET", secret.New(o.Secret))
		if strings.Contains(o.Secret, ",") {
			r.fail(override.origin, "must be one secret with no comma; to rotate, list them under secret in a config file")
		}
		l.value = []field[secret.Text]{override}
	}
	for _, s := range l.value {
		r.secret(s, minSecret)
	}
	return values(l)
}

func (r *resolver) store(f fileStore, o Overrides) Store {
	if f.Dir.set && f.Redis.set {
		r.fail(f.Redis.origin, "cannot stand beside store.dir; choose one store")
	}
	s := Store{TLS: r.clientTLS(f.TLS), Replicas: f.Replicas.value, AllowEviction: f.AllowEviction.value, Lease: f.Lease.value}
	redis := fromFlag("--redis", secret.New(o.Redis))
	switch {
	case o.Dir != "" && redis.set:
		r.fail(redis.origin, "cannot stand beside --dir; choose one store")
	case o.Dir != "":
		var err error
		if s.Dir, err = filepath.Abs(o.Dir); err != nil {
			r.fail(origin{path: "--dir"}, "%v", err)
		}
	case redis.set || f.Redis.set:
		s.Redis = r.redis(redis.or(f.Redis))
	default:
		s.Dir = inDir(r.dir, cmp.Or(f.Dir.value, DefaultDir))
	}
	if s.Replicas > 0 && s.Redis.IsZero() {
		r.fail(f.Replicas.origin, "needs store.redis; the embedded store has no replicas")
	}
	return s
}

// redis checks the URL as far as it must to find its passwords. Its options are
// the store's to judge.
func (r *resolver) redis(f field[secret.Text]) secret.Text {
	text := f.value.Reveal()
	u, err := url.Parse(text)
	if err != nil || !strings.Contains(text, "://") || u.Fragment != "" || !slices.Contains([]string{"redis", "rediss", "unix"}, u.Scheme) {
		r.fail(f.origin, "must be a URL such as redis://127.0.0.1:6379/0, with any punctuation in its password percent-encoded")
		return f.value
	}
	if password, ok := u.User.Password(); ok {
		r.know(password)
	}
	for name, passwords := range u.Query() {
		if strings.Contains(name, "password") {
			r.know(passwords...)
		}
	}
	return f.value
}
