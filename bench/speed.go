package main

import (
	"fmt"
	"slices"
)

// startAll starts servers in order.
func startAll(starters ...func() (*server, error)) ([]*server, error) {
	var servers []*server
	for _, start := range starters {
		s, err := start()
		if err != nil {
			return nil, err
		}
		servers = append(servers, s)
	}
	return servers, nil
}

func (l *lab) onEmbedded() (*server, error) { return l.startToolgw(embedded, 0) }
func (l *lab) onRedis() (*server, error)    { return l.startToolgw(redisAlone, 0) }
func (l *lab) onPostgres() (*server, error) { return l.startToolgw(redisAndPostgres, 0) }

func loadsOf(servers []*server, connections int, kinds ...string) (loads []load) {
	for _, kind := range kinds {
		for _, s := range servers {
			loads = append(loads, load{to: s, kind: kind, connections: connections})
		}
	}
	return loads
}

// printRates begins a table's row with a server's rates under full load, and their ratios to those of base.
func printRates(s, base *server, readings map[load]reading, kinds ...string) {
	fmt.Printf("| %s ", s.name)
	for _, kind := range kinds {
		rate := readings[load{to: s, kind: kind, connections: fullLoad}].perSecond
		fmt.Printf("| %.0f (%.2f) ", rate, rate/readings[load{to: base, kind: kind, connections: fullLoad}].perSecond)
	}
}

func throughput(l *lab) error {
	servers, err := startAll(l.startCaddy, l.startTraefik, l.startNginxProxy, l.onEmbedded, l.onRedis)
	if err != nil {
		return err
	}
	kinds := []string{"read", "write", "mcp"}
	readings, err := l.compare(loadsOf(servers, fullLoad, kinds...))
	if err != nil {
		return err
	}
	fmt.Print("| calls a second (ratio to Caddy) | read | write | MCP write | peak resident |\n|---|---|---|---|---|\n")
	for _, s := range servers {
		printRates(s, servers[0], readings, kinds...)
		peak, err := s.peakMegabytes()
		if err != nil {
			return err
		}
		fmt.Printf("| %.0f MB |\n", peak)
	}
	return nil
}

func latency(l *lab) error {
	servers, err := startAll(l.startCaddy, l.onEmbedded, l.onRedis)
	if err != nil {
		return err
	}
	readings, err := l.compare(loadsOf(append(slices.Clip(servers), l.upstream), 1, "read", "write"))
	if err != nil {
		return err
	}
	added := func(s *server, kind string) float64 {
		return readings[load{to: s, kind: kind, connections: 1}].latency - readings[load{to: l.upstream, kind: kind, connections: 1}].latency
	}
	fmt.Print("| added median latency at one connection (ratio to Caddy) | read | write |\n|---|---|---|\n")
	for _, s := range servers {
		read, write := added(s, "read"), added(s, "write")
		fmt.Printf("| %s | %.0f µs (%.2f) | %.0f µs (%.2f) |\n", s.name, read, read/added(servers[0], "read"), write, write/added(servers[0], "write"))
	}
	return nil
}

func sizes(l *lab) error {
	s, err := l.onRedis()
	if err != nil {
		return err
	}
	var loads []load
	for size := 1000; size <= 10_000_000; size *= 10 {
		loads = append(loads, load{to: s, kind: "write", connections: 1, moreBytes: size - len(answer)})
	}
	readings, err := l.compare(loads)
	if err != nil {
		return err
	}
	fmt.Print("| a write's body, on Redis | median time | for each kB |\n|---|---|---|\n")
	for _, ld := range loads {
		kilobytes, took := float64(ld.moreBytes+len(answer))/1000, readings[ld].latency
		fmt.Printf("| %.0f kB | %.2f ms | %.1f µs |\n", kilobytes, took/1000, took/kilobytes)
	}
	return nil
}
