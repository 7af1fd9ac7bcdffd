package redisstore

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// checkServer reads INFO, because managed services block CONFIG.
func (s *Store) checkServer(ctx context.Context, opts Options) error {
	text, err := roundTrip(ctx, s.life, func(ctx context.Context) (string, error) {
		return s.client.Info(ctx).Result()
	})
	if err != nil {
		return err
	}
	info := map[string]string{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		info[name] = value
	}
	return judge(info, opts)
}

func judge(info map[string]string, opts Options) error {
	var major, minor int
	if _, err := fmt.Sscanf(info["redis_version"], "%d.%d", &major, &minor); err == nil && (major < 6 || major == 6 && minor < 2) {
		return fmt.Errorf("version %s is too old: toolgw needs 6.2 or later", info["redis_version"])
	}
	if info["cluster_enabled"] == "1" || info["redis_mode"] == "sentinel" {
		return errors.New("this is a Cluster node or a Sentinel: toolgw needs the address of a single primary")
	}
	switch policy := info["maxmemory_policy"]; {
	case policy == "":
		opts.Log.Warn("Redis does not tell its maxmemory-policy; make sure that it is noeviction")
	case policy != "noeviction" && !opts.AllowEviction:
		return fmt.Errorf("maxmemory-policy is %s, so Redis may forget actions and revocations: "+
			"set it to noeviction, or accept the risk with `store.allow_eviction: true`", policy)
	}
	if info["aof_enabled"] != "1" {
		opts.Log.Warn("Redis runs without AOF, so a restart forgets recent actions and revocations; set appendonly yes")
	}
	return nil
}
