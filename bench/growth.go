package main

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/ops/admin"
)

const (
	manyTools       = 1000
	manyRevocations = 100_000
	// settleTime is how long a gateway is given to index and to move the last records of a load.
	settleTime = 10 * time.Second
)

// memory reports what Redis holds for each call. An action's share is the size of its
// own key, and all the rest, with the index, counts as the audit log's.
func memory(l *lab) error {
	fmt.Print("| Redis memory for each | its audit record | its action, beyond the response's body |\n|---|---|---|\n")
	for _, kind := range []string{"read", "write"} {
		s, err := l.onRedis()
		if err != nil {
			return err
		}
		record, action, err := l.redisBytes(load{to: s, kind: kind, connections: fullLoad})
		if err != nil {
			return err
		}
		fmt.Printf("| %s | %.0f bytes | %.0f bytes |\n", kind, record, max(action-float64(len(answer)), 0))
	}
	return nil
}

// redisBytes sends a load, and returns the bytes of Redis's memory for each call. It tells an action's
// bytes from its audit record's by deleting the actions and measuring again.
func (l *lab) redisBytes(ld load) (record, action float64, err error) {
	client := redis.NewClient(&redis.Options{Addr: ld.to.redis.address})
	defer client.Close()
	used := func() float64 {
		bytes, usedErr := l.usedMemory(client)
		if err == nil {
			err = usedErr
		}
		return bytes
	}
	empty := used()
	r, sendErr := l.send(ld, time.Duration(l.rounds)*l.round)
	if sendErr != nil {
		return 0, 0, sendErr
	}
	time.Sleep(settleTime)
	full := used()
	actions, keysErr := client.Keys(l.ctx, "*:r:action/*").Result()
	for keys := range slices.Chunk(actions, 1000) {
		keysErr = errors.Join(keysErr, client.Del(l.ctx, keys...).Err())
	}
	rest := used()
	return (rest - empty) / r.calls, (full - rest) / r.calls, errors.Join(err, keysErr)
}

func (l *lab) usedMemory(client *redis.Client) (float64, error) {
	return numberAfter(client.Info(l.ctx, "memory").Val(), "used_memory:")
}

// scale compares a gateway that holds many actions, tools and revocations with one that is new.
func scale(l *lab) error {
	fmt.Printf("| with %d actions, %d tools and %d revocations (ratio to a new gateway) | read | write |\n|---|---|---|\n",
		l.actions, manyTools, manyRevocations)
	var filled []*server
	var filling errgroup.Group
	stores := []storage{embedded, redisAlone}
	for _, in := range stores {
		full, err := l.startToolgw(in, manyTools)
		if err != nil {
			return err
		}
		filled = append(filled, full)
		filling.Go(func() error { return errors.Join(full.pin(proxyCore+","+otherCore), l.fill(full), full.pin(proxyCore)) })
	}
	if err := filling.Wait(); err != nil {
		return err
	}
	for i, full := range filled {
		fresh, err := l.startToolgw(stores[i], 0)
		if err != nil {
			return err
		}
		readings, err := l.compare(loadsOf([]*server{fresh, full}, fullLoad, "read", "write"))
		if err != nil {
			return err
		}
		printRates(full, fresh, readings, "read", "write")
		fmt.Println("|")
		full.stop()
		fresh.stop()
	}
	return nil
}

func (l *lab) fill(s *server) error {
	for stored := 0.0; stored < float64(l.actions); {
		r, err := l.send(load{to: s, kind: "write", connections: fullLoad}, 5*time.Second)
		if err != nil {
			return err
		}
		stored += r.calls
	}
	// On Redis a revocation takes over half a second to return, so many go at once.
	const parallel = 2000
	transport := &http.Transport{MaxIdleConnsPerHost: parallel}
	defer transport.CloseIdleConnections()
	client := &admin.Client{URL: "http://" + s.admin, Token: secret.New(operatorToken), HTTP: &http.Client{Transport: transport}}
	group, ctx := errgroup.WithContext(l.ctx)
	group.SetLimit(parallel)
	for i := range manyRevocations {
		group.Go(func() error {
			_, err := admin.Post[admin.Revocation](ctx, client, "/v1/revoke", admin.RevokeRequest{Kind: "token", Name: fmt.Sprint("jti-", i)})
			return err
		})
	}
	return group.Wait()
}
