package upgrade

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/testutil/pgtest"
	"github.com/toolgw/toolgw/internal/testutil/redistest"
	"github.com/toolgw/toolgw/test/rig"
)

// redisFrom starts a Redis on a copy of the dump in a folder.
func redisFrom(t *testing.T, folder string) *redistest.Server {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(folder)))
	return redistest.Start(t, "--appendonly", "no", "--dir", dir)
}

// notForEveryVersion finds the lines of a dump that only the newest releases of psql accept.
var notForEveryVersion = regexp.MustCompile(`(?m)^\\(un)?restrict .*\n`)

func dumpPostgres(t *testing.T, s *pgtest.Server, folder string) {
	dump, err := exec.CommandContext(t.Context(), pgtest.Program("pg_dump"), "--no-owner", s.URL).Output()
	must(t, err)
	must(t, os.WriteFile(filepath.Join(folder, "postgres.sql"), notForEveryVersion.ReplaceAll(dump, nil), 0o600))
}

func postgresFrom(t *testing.T, folder string) *pgtest.Server {
	s := pgtest.Start(t)
	load := exec.CommandContext(t.Context(), pgtest.Program("psql"), "-X", "-q", "-v", "ON_ERROR_STOP=1", "-f", filepath.Join(folder, "postgres.sql"), s.URL)
	if out, err := load.CombinedOutput(); err != nil {
		t.Fatalf("psql: %v\n%s", err, out)
	}
	return s
}

// awaitMove waits until the history that Redis has is in PostgreSQL. It does nothing without a PostgreSQL.
func (w *workspace) awaitMove() {
	if w.store.Postgres == nil {
		return
	}
	redis, ctx := w.store.Redis.Client, w.t.Context()
	rig.Until(w.t, "the journals and pointers have left Redis", func() bool {
		for _, pattern := range []string{"*:r:step/*", "*:r:run/*", "*:r:undo/*", "*:r:audit:call:*"} {
			if keys, err := redis.Keys(ctx, pattern).Result(); err != nil || len(keys) > 0 {
				return false
			}
		}
		return true
	})
	rig.Until(w.t, "Redis has only the last entry of each audit log", func() bool {
		logs, err := redis.Keys(ctx, "*:l:"+audit.LogPrefix+"*").Result()
		must(w.t, err)
		for _, log := range logs {
			if redis.XLen(ctx, log).Val() > 1 {
				return false
			}
		}
		return true
	})
}
