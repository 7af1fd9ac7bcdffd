package upstream

import (
	"bufio"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptrace"
	"os"
	"sync/atomic"
	"syscall"
	"time"
)

var (
	errStale       = errors.New("the upstream closed an idle connection, or spoke on it unasked")
	errLongHeaders = errors.New("the upstream's headers are too long")
)

// conn is one HTTP/1.1 connection of a pool. It has one user at a time.
type conn struct {
	pool   *pool
	socket net.Conn
	raw    syscall.RawConn
	stream net.Conn // socket, or TLS over it
	reader *bufio.Reader
	writer *bufio.Writer
	// allowance is how much more may be read; it bounds an answer's headers.
	allowance int64
	idleSince time.Time
	// keep is how long it may then stay idle: no longer than its last request would accept.
	keep time.Duration
}

func newConn(p *pool, socket net.Conn, raw syscall.RawConn, stream net.Conn) *conn {
	c := &conn{pool: p, socket: socket, raw: raw, stream: stream, writer: bufio.NewWriter(struct{ io.Writer }{stream})}
	c.reader = bufio.NewReader(c)
	return c
}

func (c *conn) Read(b []byte) (int, error) {
	if c.allowance <= 0 {
		return 0, errLongHeaders
	}
	n, err := c.stream.Read(b)
	c.allowance -= int64(n)
	return n, err
}

// heard reports whether any of the last request's answer has come.
func (c *conn) heard() bool { return c.allowance != maxHeaderSize }

func (c *conn) close() { _ = c.socket.Close() }

// exchange sends a request and reads the head of its answer. After an error the
// connection is closed, and written says whether any of the request may have left.
func (c *conn) exchange(ctx context.Context, r *http.Request, reused bool) (response *http.Response, written bool, err error) {
	release := context.AfterFunc(ctx, c.close)
	c.allowance = maxHeaderSize
	var writeErr error
	write := func() {
		if written, writeErr = true, r.Write(c.writer); writeErr == nil {
			writeErr = c.writer.Flush()
		}
		if trace := httptrace.ContextClientTrace(ctx); trace != nil && trace.WroteRequest != nil {
			trace.WroteRequest(httptrace.WroteRequestInfo{Err: writeErr})
		}
	}
	if !reused {
		write()
	} else {
		// The read that finds the connection quiet also stands for the one that would
		// find no answer yet: the goroutine goes from writing straight to waiting.
		err = c.raw.Read(func(fd uintptr) bool {
			if written || !quiet(fd) {
				return true
			}
			write()
			return writeErr != nil
		})
	}
	if !written {
		err = errStale
	}
	if err == nil { // even after a failed write, as the upstream may have said why
		response, err = c.readHead(r)
	}
	if err != nil {
		release()
		c.close()
		return nil, written, causeOr(ctx, err)
	}
	b := &pooledBody{conn: c, from: response.Body, ctx: ctx, release: release}
	b.reusable = writeErr == nil && !response.Close && response.StatusCode >= http.StatusOK
	if response.Body == http.NoBody {
		b.end(b.reusable)
	} else {
		response.Body = b
	}
	return response, true, nil
}

func causeOr(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// readHead passes over informational answers, which count against the same allowance.
func (c *conn) readHead(r *http.Request) (*http.Response, error) {
	for {
		response, err := http.ReadResponse(c.reader, r)
		if err != nil || response.StatusCode/100 != 1 || response.StatusCode == http.StatusSwitchingProtocols {
			if err == nil {
				c.allowance = math.MaxInt64
			}
			return response, err
		}
	}
}

// quiet reports whether an idle connection is open and has nothing to be read.
func (c *conn) quiet() (is bool) {
	err := c.raw.Read(func(fd uintptr) bool { is = quiet(fd); return true })
	return is && err == nil
}

// drained reports whether all that has been taken off the socket has been read. What
// is left over would pass for the next caller's answer.
func (c *conn) drained() bool {
	if c.reader.Buffered() > 0 || c.stream == c.socket {
		return c.reader.Buffered() == 0
	}
	_ = c.socket.SetReadDeadline(time.Unix(1, 0)) // TLS then gives only what it holds
	_, err := c.reader.Peek(1)
	return errors.Is(err, os.ErrDeadlineExceeded) && c.socket.SetReadDeadline(time.Time{}) == nil
}

// pooledBody gives its connection back once it has been read to its end. Close may be
// called while a Read is waiting.
type pooledBody struct {
	conn     *conn
	from     io.Reader
	ctx      context.Context
	release  func() bool
	reusable bool

	ended atomic.Bool
	err   error // of the last Read, which is repeated
}

func (b *pooledBody) Read(p []byte) (n int, err error) {
	if b.err != nil {
		return 0, b.err
	}
	if b.ended.Load() {
		return 0, http.ErrBodyReadAfterClose
	}
	switch n, b.err = b.from.Read(p); {
	case errors.Is(b.err, io.EOF):
		b.end(b.reusable)
	case b.err != nil:
		b.err = causeOr(b.ctx, b.err)
		b.end(false)
	}
	return n, b.err
}

func (b *pooledBody) Close() error {
	b.end(false)
	return nil
}

func (b *pooledBody) end(reuse bool) {
	if b.ended.Swap(true) {
		return
	}
	if c := b.conn; b.release() && reuse && c.drained() {
		c.idleSince = time.Now()
		c.pool.put(c)
	} else {
		c.close()
	}
}
