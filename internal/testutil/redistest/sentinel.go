package redistest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
)

const masterName = "toolgw"

// Sentinel is a primary and its replicas, watched by one Sentinel. Its methods are
// safe on any goroutine.
type Sentinel struct {
	URL string
	// Watcher is the Sentinel itself.
	Watcher *Server

	mu      sync.Mutex // held for a whole failover
	servers []*Server  // the primary first
}

// StartSentinel returns when the replicas are in step and the Sentinel knows them.
func StartSentinel(t testing.TB, replicas int) *Sentinel {
	t.Helper()
	return startSentinel(t, replicas, "")
}

func startSentinel(t testing.TB, replicas int, certs string) *Sentinel {
	t.Helper()
	primary := StartTLS(t, certs)
	s := &Sentinel{Watcher: newServer(t), servers: []*Server{primary}}
	for range replicas {
		replica := newServer(t)
		replica.secure(certs)
		replica.follow(primary)
		replica.Restart()
		s.servers = append(s.servers, replica)
	}
	must(t, primary.awaitReplicas(replicas))

	// The time-out is long enough that only Failover causes one.
	file := filepath.Join(s.Watcher.Dir, "sentinel.conf")
	must(t, os.WriteFile(file, fmt.Appendf(nil, "sentinel monitor %s %s %s 1\nsentinel down-after-milliseconds %[1]s 10000\n", masterName, host, primary.port), 0o600))
	s.Watcher.args = []string{file, "--sentinel", "--bind", host, "--port", s.Watcher.port, "--dir", s.Watcher.Dir}
	s.Watcher.secure(certs)
	s.Watcher.Restart()
	s.URL = s.Watcher.URL + "?master_name=" + masterName
	// A Sentinel that gets no processor time for 2 s enters TILT mode and does nothing for 30
	// s. Raise that threshold, because test machines are busy.
	must(t, s.Watcher.do("sentinel", "debug", "info-period", 200, "tilt-trigger", 60000))
	must(t, await("the Sentinel knows the replicas", func() bool { return len(s.priorities()) == replicas }))
	return s
}

func (s *Server) follow(primary *Server) { s.role = []string{"--replicaof", host, primary.port} }

// Primary returns the primary, after any failover that is under way.
func (s *Sentinel) Primary() *Server {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.servers[0]
}

// Replicas returns the other servers.
func (s *Sentinel) Replicas() []*Server {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.servers[1:])
}

// AwaitReplicas returns when the replicas have all that was written before.
func (s *Sentinel) AwaitReplicas() error { return s.Primary().awaitReplicas(len(s.Replicas())) }

// Failover kills the primary, has the Sentinel promote the freshest replica, and
// returns when all the others, the old primary too, are its replicas. It ends
// every CutOff.
func (s *Sentinel) Failover() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	old, replicas := s.servers[0], s.servers[1:]
	old.Kill()
	next, err := freshest(replicas)
	if err != nil {
		return err
	}
	if err := s.favour(next); err != nil {
		return err
	}
	if err := await("the Sentinel has promoted "+next.Addr, func() bool {
		ctx := context.Background()
		if primary, _ := s.Watcher.Client.Do(ctx, "sentinel", "master", masterName).StringSlice(); field(primary, "port") == next.port {
			return true
		}
		if !next.isPrimary() {
			_ = s.Watcher.do("sentinel", "failover", masterName) // refused while one is under way
		}
		return false
	}); err != nil {
		return err
	}
	s.servers[slices.Index(s.servers, next)], s.servers[0] = old, next
	next.role = nil
	for _, replica := range replicas {
		replica.follow(next)
	}
	if err := old.restart(); err != nil {
		return err
	}
	return next.awaitReplicas(len(replicas))
}

// favour sets the replicas' priorities so that the Sentinel can only promote next. By itself
// it would compare offsets that it may have read before the primary died.
func (s *Sentinel) favour(next *Server) error {
	for _, replica := range s.servers[1:] {
		priority := "0"
		if replica == next {
			priority = "100"
		}
		if err := errors.Join(
			replica.Reconnect(),
			replica.do("config", "set", "replica-priority", priority),
			await("the Sentinel has read a priority", func() bool { return s.priorities()[replica.port] == priority }),
		); err != nil {
			return err
		}
	}
	return nil
}

// priorities returns what the Sentinel knows of each replica, by port.
func (s *Sentinel) priorities() map[string]string {
	replicas, _ := s.Watcher.Client.Do(context.Background(), "sentinel", "replicas", masterName).Slice()
	byPort := map[string]string{}
	for _, replica := range replicas {
		var pairs []string
		items, _ := replica.([]any)
		for _, item := range items {
			pairs = append(pairs, fmt.Sprint(item))
		}
		byPort[field(pairs, "port")] = field(pairs, "slave-priority")
	}
	return byPort
}

func field(pairs []string, name string) string {
	for pair := range slices.Chunk(pairs, 2) {
		if pair[0] == name {
			return pair[1]
		}
	}
	return ""
}
