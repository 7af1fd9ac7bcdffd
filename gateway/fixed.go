package gateway

import (
	"slices"

	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/secret"
)

// keepFixed handles the settings that only a restart can change, such as listen and store. It
// copies their old values into next, and returns the keys of those that next had changed.
func keepFixed(next, old *config.Config) (keys []string) {
	differs := func(key string, same bool) bool {
		if !same {
			keys = append(keys, key)
		}
		return !same
	}
	equal := func(a, b secret.Text) bool { return a.Reveal() == b.Reveal() }
	a, b := next.Store, old.Store
	differs("store", a.Dir == b.Dir && equal(a.Redis, b.Redis) && a.Lease == b.Lease && a.Replicas == b.Replicas &&
		a.FollowReplicas == b.FollowReplicas &&
		a.AllowEviction == b.AllowEviction && a.ContinueOnLoss == b.ContinueOnLoss && (a.TLS == nil) == (b.TLS == nil))
	differs("history", equal(next.History.Postgres, old.History.Postgres))
	differs("secret", slices.EqualFunc(next.Secrets, old.Secrets, equal))
	differs("listen", next.Listen == old.Listen)
	differs("admin.listen", next.Admin.Listen == old.Admin.Listen)
	differs("audit.retention", next.Audit.Retention == old.Audit.Retention)
	differs("audit.file", next.Audit.File == old.Audit.File)
	differs("requests.read_timeout", next.Requests.ReadTimeout == old.Requests.ReadTimeout)
	differs("requests.max_connections", next.Requests.MaxConnections == old.Requests.MaxConnections)
	next.Requests.MaxConnections, next.History = old.Requests.MaxConnections, old.History
	next.Store, next.Secrets, next.Listen, next.Admin.Listen = old.Store, old.Secrets, old.Listen, old.Admin.Listen
	next.Audit.Retention, next.Audit.File, next.Requests.ReadTimeout = old.Audit.Retention, old.Audit.File, old.Requests.ReadTimeout
	if differs("tls", (next.TLS == nil) == (old.TLS == nil)) {
		next.TLS = old.TLS
	}
	if differs("admin.tls", (next.Admin.TLS == nil) == (old.Admin.TLS == nil)) {
		next.Admin.TLS = old.Admin.TLS
	}
	return keys
}
