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
	writeErr  error
	// idleSince is zero until the connection has carried a request.
	idleSince time.Time
	// longestIdle is how long it may stay idle: writeIdleTime or readIdleTime, by the kind of
	// its last request.
	longestIdle time.Duration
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

// answerBegan reports whether any of the last request's answer has come.
func (c *conn) answerBegan() bool { return c.allowance != maxHeaderSize }

func (c *conn) close() { _ = c.socket.Close() }

// exchange sends a request and reads the head of its answer. After an error the connection is
// closed.
func (c *conn) exchange(ctx context.Context, r *http.Request) (*http.Response, error) {
	release := context.AfterFunc(ctx, c.close)
	c.allowance = maxHeaderSize
	var response *http.Response
	err := c.writeIfQuiet(ctx, r)
	if err == nil { // even after a failed write, since the upstream may have answered with the reason
		response, err = c.readHead(r)
	}
	if err != nil {
		release()
		c.close()
		if IsNotSent(err) {
			return nil, err
		}
		return nil, causeOr(ctx, err)
	}
	b := &pooledBody{conn: c, from: response.Body, ctx: ctx, release: release}
	b.reusable = c.writeErr == nil && !response.Close && response.StatusCode >= http.StatusOK
	if response.Body == http.NoBody {
		b.end(b.reusable)
	} else {
		response.Body = b
	}
	return response, nil
}

// writeIfQuiet writes a request. If the connection has been used before, it first makes sure
// that the upstream has neither closed it nor sent anything on it since.
func (c *conn) writeIfQuiet(ctx context.Context, r *http.Request) error {
	if c.idleSince.IsZero() {
		c.write(ctx, r)
		return nil
	}
	// RawConn.Read calls the function, and if that returns false, waits until the socket is
	// readable and calls it again. So the first call checks and writes, and the second comes
	// with the answer. This saves the system call that would find that no answer has come yet.
	written := false
	err := c.raw.Read(func(fd uintptr) (done bool) {
		if written || !quiet(fd) {
			return true
		}
		written = true
		c.write(ctx, r)
		return c.writeErr != nil
	})
	if !written {
		// A resend is safe, because not one byte of the request was handed to the socket.
		return NotSent(errStale)
	}
	return err
}

func (c *conn) write(ctx context.Context, r *http.Request) {
	c.writeErr = r.Write(c.writer)
	if c.writeErr == nil {
		c.writeErr = c.writer.Flush()
	}
	if trace := httptrace.ContextClientTrace(ctx); trace != nil && trace.WroteRequest != nil {
		trace.WroteRequest(httptrace.WroteRequestInfo{Err: c.writeErr})
	}
}

// causeOr returns why ctx ended if it has, since that is what closed the connection.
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

// drained reports whether the connection's buffers are empty. Bytes left in them would be taken
// for the next request's answer.
func (c *conn) drained() bool {
	if c.reader.Buffered() > 0 || c.stream == c.socket {
		return c.reader.Buffered() == 0
	}
	_ = c.socket.SetReadDeadline(time.Unix(1, 0)) // with a past deadline, TLS returns only what it has buffered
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
	n, b.err = b.from.Read(p)
	switch {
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
