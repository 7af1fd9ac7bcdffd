package redisstore

import (
	"context"
	"errors"
	"net"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// parseURL never quotes its input: in a malformed URL any part may be the
// password.
func parseURL(raw string) (*redis.Options, error) {
	const encode = "; percent-encode any of / ? # % and spaces in the password"
	u, err := url.Parse(raw)
	if err != nil {
		return nil, errors.New("the Redis URL is malformed" + encode)
	}
	if u.Scheme != "redis" && u.Scheme != "rediss" && u.Scheme != "unix" || u.Opaque != "" {
		return nil, errors.New("the Redis URL must start with redis://, rediss:// or unix://")
	}
	if u.Scheme != "unix" && strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
		return nil, errors.New("the Redis URL has an @ after its host" + encode)
	}
	opts, err := redis.ParseURL(raw)
	if err != nil {
		return nil, errors.New("the Redis URL has a bad path or option; write redis://user:password@host:6379/0 or unix:///path?db=0")
	}
	return opts, nil
}

// go-redis has one logger for the process, which writes to stderr. What it says
// also reaches the callers, as errors.
var silence = sync.OnceFunc(logging.Disable)

func newClient(opts redis.Options, connections int) *redis.Client {
	silence()
	opts.MaxRetries = -1 // only the caller knows what is safe to send again
	opts.ContextTimeoutEnabled = true
	opts.DialTimeout, opts.ReadTimeout, opts.WriteTimeout, opts.PoolTimeout = timeout, timeout, timeout, timeout
	opts.PoolSize = connections
	opts.Protocol = 2
	opts.DisableIdentity = true
	opts.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}

	// After failed dials go-redis backs off, and then refuses calls for up to a
	// second after the server is back. So it is told of a failure on first use.
	dial := redis.NewDialer(&opts)
	opts.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		if err != nil {
			return failedConn{err}, nil
		}
		return conn, nil
	}
	return redis.NewClient(&opts)
}

// failedConn is a connection that could not be made.
type failedConn struct{ err error }

func (c failedConn) Read([]byte) (int, error)       { return 0, c.err }
func (c failedConn) Write([]byte) (int, error)      { return 0, c.err }
func (failedConn) Close() error                     { return nil }
func (failedConn) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (failedConn) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (failedConn) SetDeadline(time.Time) error      { return nil }
func (failedConn) SetReadDeadline(time.Time) error  { return nil }
func (failedConn) SetWriteDeadline(time.Time) error { return nil }
