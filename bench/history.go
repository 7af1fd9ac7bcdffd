package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/redis/go-redis/v9"
)

// stretches is how often Redis's memory is read during a steady load.
const stretches = 6

// history measures what moving the history to PostgreSQL costs, and what it saves.
func history(l *lab) error {
	if err := historyRates(l); err != nil {
		return err
	}
	fmt.Println()
	return historySizes(l)
}

// historyRates gives the two gateways turns. PostgreSQL's work for the last second of one's round falls into
// the other's next round, so the rounds should be long.
func historyRates(l *lab) error {
	servers, err := startAll(l.onRedis, l.onPostgres)
	if err != nil {
		return err
	}
	readings, err := l.compare(loadsOf(servers, fullLoad, "read", "write"))
	if err != nil {
		return err
	}
	fmt.Print("| calls a second (ratio to Redis alone) | read | write |\n|---|---|---|\n")
	for _, s := range servers {
		printRates(s, servers[0], readings, "read", "write")
		fmt.Println("|")
		s.stop()
	}
	return nil
}

func historySizes(l *lab) error {
	s, err := l.onPostgres()
	if err != nil {
		return err
	}
	client := redis.NewClient(&redis.Options{Addr: s.redis.address})
	defer client.Close()
	fmt.Print("| steady reads, with PostgreSQL | Redis's memory |\n|---|---|\n")
	var calls float64
	for range stretches {
		r, sendErr := l.send(load{to: s, kind: "read", connections: fullLoad}, time.Duration(l.rounds)*l.round/2)
		used, err := l.usedMemory(client)
		if err := errors.Join(sendErr, err); err != nil {
			return err
		}
		calls += r.calls
		fmt.Printf("| after %.0f | %.1f MB |\n", calls, used/1e6)
	}
	time.Sleep(settleTime)
	conn, err := pgx.Connect(l.ctx, postgresURL(s.postgres))
	if err != nil {
		return err
	}
	defer conn.Close(l.ctx)
	var bytes float64
	err = conn.QueryRow(l.ctx, `select sum(pg_total_relation_size(relid)) from pg_stat_user_tables`).Scan(&bytes)
	fmt.Printf("\nPostgreSQL's tables and indexes take %.0f bytes for each read.\n", bytes/calls)
	return err
}
