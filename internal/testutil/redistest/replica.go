package redistest

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// await polls until holds returns true. It is for states that the servers reach by themselves.
func await(what string, holds func() bool) error {
	for deadline := time.Now().Add(startTimeout); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			return fmt.Errorf("gave up waiting until %s", what)
		}
	}
	return nil
}

// do sends a command, and names it in its error.
func (s *Server) do(args ...any) error {
	if err := s.Client.Do(context.Background(), args...).Err(); err != nil {
		return fmt.Errorf("%v on %s: %w", args, s.Addr, err)
	}
	return nil
}

// text returns the reply to a command, or "" for an error.
func (s *Server) text(args ...any) string {
	text, _ := s.Client.Do(context.Background(), args...).Text()
	return text
}

// replication returns a field of INFO replication.
func (s *Server) replication(field string) string {
	_, rest, _ := strings.Cut(s.text("info", "replication"), "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}

func (s *Server) isPrimary() bool { return s.replication("role") == "master" }

// awaitReplicas returns once n replicas have confirmed a write.
func (s *Server) awaitReplicas(n int) error {
	return await(fmt.Sprintf("%s has %d replicas", s.Addr, n), func() bool {
		if strings.Count(s.text("info", "replication"), "state=online") != n {
			return false
		}
		// PUBLISH is replicated but creates no key. A replica that is online may get nothing
		// until its first acknowledgement, which it sends within a second.
		ctx, pipeline := context.Background(), s.Client.Pipeline()
		pipeline.Publish(ctx, "redistest", "")
		wait := pipeline.Do(ctx, "wait", n, 100)
		_, err := pipeline.Exec(ctx)
		return err == nil && wait.Val() == int64(n)
	})
}

// CutOff stops a replica from hearing its primary, as a broken link would, until
// Reconnect. It goes on answering clients and Sentinels.
func (s *Server) CutOff() error {
	return errors.Join(s.do("config", "set", "masterauth", "wrong"), s.do("client", "kill", "type", "master"))
}

// Reconnect ends a CutOff.
func (s *Server) Reconnect() error { return s.do("config", "set", "masterauth", "") }

// freshest returns the replica that received the most data from a primary that has died.
func freshest(replicas []*Server) (best *Server, _ error) {
	most := int64(-1)
	for _, r := range replicas {
		if err := await(r.Addr+" has read all that its primary sent", func() bool { return r.replication("master_link_status") == "down" }); err != nil {
			return nil, err
		}
		if offset, err := strconv.ParseInt(r.replication("slave_repl_offset"), 10, 64); err == nil && offset > most {
			best, most = r, offset
		}
	}
	if best == nil {
		return nil, errors.New("there is no replica to promote")
	}
	return best, nil
}
