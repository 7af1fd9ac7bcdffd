package config

import (
	"cmp"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/config/secret"
)

// storeBuilder chooses the store from the file's store key and the flags.
type storeBuilder struct {
	report *report
	known  *knownSecrets
	pem    pemReader
	folder folder
}

func (b storeBuilder) build(f fileStore, o Overrides) Store {
	if f.Dir.set && f.Redis.set {
		b.report.fail(f.Redis.origin, "cannot stand beside store.dir; choose one store")
	}
	s := Store{TLS: b.pem.clientTLS(f.TLS), Replicas: f.Replicas.value, AllowEviction: f.AllowEviction.value, Lease: f.Lease.value}
	s.FollowReplicas, s.ContinueOnLoss = !f.Replicas.set, f.OnLoss.value == "continue"
	redis := fromFlag("--redis", secret.New(o.Redis))
	switch {
	case o.Dir != "" && redis.set:
		b.report.fail(redis.origin, "cannot stand beside --dir; choose one store")
	case o.Dir != "":
		dir, err := filepath.Abs(o.Dir)
		if err != nil {
			b.report.fail(origin{path: "--dir"}, "%v", err)
		}
		s.Dir = dir
	case redis.set || f.Redis.set:
		s.Redis = b.redisURL(redis.or(f.Redis))
	default:
		s.Dir = b.folder.path(cmp.Or(f.Dir.value, DefaultDir))
	}
	s.ShareDir = o.ShareDir
	if s.Replicas > 0 && s.Redis.IsZero() {
		b.report.fail(f.Replicas.origin, "needs store.redis; the embedded store has no replicas")
	}
	return s
}

// redisURL checks the URL only as far as is needed to find its passwords. The Redis
// store checks its options.
func (b storeBuilder) redisURL(f field[secret.Text]) secret.Text {
	text := f.value.Reveal()
	u, err := url.Parse(text)
	if err != nil || !strings.Contains(text, "://") || u.Fragment != "" || !slices.Contains([]string{"redis", "rediss", "unix"}, u.Scheme) {
		b.report.fail(f.origin, "must be a URL such as redis://127.0.0.1:6379/0, with any punctuation in its password percent-encoded")
		return f.value
	}
	b.addPasswords(u)
	return f.value
}

// history checks the URL as far as redisURL does.
func (b storeBuilder) history(f fileHistory, s Store) History {
	if !f.Postgres.set {
		return History{}
	}
	text := f.Postgres.value.Reveal()
	switch u, err := url.Parse(text); {
	case err != nil || !strings.Contains(text, "://") || u.Fragment != "" || splitsPassword(u) || u.Scheme != "postgres" && u.Scheme != "postgresql":
		b.report.fail(f.Postgres.origin, "must be a URL such as postgres://toolgw@127.0.0.1:5432/toolgw, with any punctuation in its password percent-encoded")
	case s.Redis.IsZero():
		b.report.fail(f.Postgres.origin, "needs store.redis; the embedded store keeps and searches its history on its own disk")
	default:
		b.addPasswords(u)
	}
	return History{Postgres: f.Postgres.value}
}

// splitsPassword reports whether a / or ? in a URL's password has ended its host early. The parts of the password
// would then be taken for a port and a database, which errors name.
func splitsPassword(u *url.URL) bool {
	beforeValues, _, _ := strings.Cut(u.RawQuery, "=")
	return strings.Contains(u.EscapedPath()+beforeValues, "@")
}

func (b storeBuilder) addPasswords(u *url.URL) {
	if password, ok := u.User.Password(); ok {
		b.known.add(password)
	}
	for name, passwords := range u.Query() {
		if strings.Contains(name, "password") {
			b.known.add(passwords...)
		}
	}
}
