package redisstore

import (
	"context"
	"errors"
	"net"
	"runtime"
	"sync/atomic"
	"syscall"

	"github.com/redis/go-redis/v9"
)

var (
	errRetired = errors.New("the connection may lead to a server that is no longer the primary")
	errReplica = errors.New("the server is a READONLY replica, not a primary")
)

// conns follows the connections of all of a store's pools. After a failover behind one name,
// go-redis drops only the connection that was refused a write, and the others would go on reading
// from the demoted server.
type conns struct {
	made atomic.Int64
	// retired is how many had been made at the last call of retire.
	retired atomic.Int64
}

// retire makes the pools replace each of their connections before they next use it.
func (cs *conns) retire() { cs.retired.Store(cs.made.Load()) }

func (cs *conns) add(c net.Conn) net.Conn { return &conn{Conn: c, all: cs, number: cs.made.Add(1)} }

// conn is a connection that can be retired.
type conn struct {
	net.Conn
	all    *conns
	number int64
}

func (c *conn) isRetired() bool { return c.number <= c.all.retired.Load() }

// SyscallConn is how go-redis checks a connection that it takes from a pool. After an error it
// uses another, so retiring fails no command.
func (c *conn) SyscallConn() (syscall.RawConn, error) {
	if c.isRetired() {
		return nil, errRetired
	}
	if socket, ok := c.Conn.(syscall.Conn); ok {
		return socket.SyscallConn()
	}
	return unchecked{}, nil
}

func (c *conn) Write(p []byte) (int, error) {
	if runtime.GOOS == "windows" && c.isRetired() { // go-redis makes no check there
		return 0, errRetired
	}
	return c.Conn.Write(p)
}

// unchecked stands in for the socket of a TLS connection, which go-redis must not peek into.
type unchecked struct{}

func (unchecked) Control(func(uintptr)) error    { return nil }
func (unchecked) Read(func(uintptr) bool) error  { return nil }
func (unchecked) Write(func(uintptr) bool) error { return nil }

// refuseReplica keeps a new connection out of the pools while the name still leads to a demoted server.
func refuseReplica(ctx context.Context, c *redis.Conn) error {
	text, err := c.Info(ctx).Result()
	// A replica in a Cluster is a fine place to find the primaries.
	if info := parseInfo(text); info["role"] == "slave" && info["cluster_enabled"] != "1" {
		return errReplica
	}
	return err
}
