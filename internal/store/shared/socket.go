package shared

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/embedded"
)

// Each request has a connection of its own. The host first sends one byte, with which it promises to answer
// a commit even if it is about to close. So only a host that is killed leaves a commit in doubt.
const (
	socketFile = "store.sock"
	// longestAddress is the longest path of a Unix socket that all systems take.
	longestAddress = 103
)

// errNoHost means that a request has had no effect, and is to be made again.
var errNoHost = errors.New("no process answers for the store")

// host answers other processes' requests from a store that this process has open.
type host struct {
	store *embedded.Store
	close func() error
}

func startHost(dir string, log *slog.Logger) (*host, error) {
	s, err := embedded.Open(dir, log)
	if err != nil {
		return nil, err
	}
	socket, err := listen(dir)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("sharing the store in %s: %w", dir, err), s.Close())
	}
	h := &host{store: s}
	life, stop := context.WithCancel(context.Background())
	var work sync.WaitGroup
	work.Go(func() {
		for life.Err() == nil {
			if conn, err := socket.Accept(); err == nil {
				work.Go(func() { h.answer(life, conn) })
			} else if life.Err() == nil { // such as for want of descriptors
				time.Sleep(hostPoll)
			}
		}
	})
	h.close = sync.OnceValue(func() error {
		stop()
		err := socket.Close()
		work.Wait()
		return errors.Join(err, s.Close())
	})
	return h, nil
}

// listen replaces the socket of the last host.
func listen(dir string) (*net.UnixListener, error) {
	_ = os.Remove(filepath.Join(dir, socketFile)) // if one stays, listening fails
	address, done := addressIn(dir)
	defer done()
	socket, err := net.ListenUnix("unix", &net.UnixAddr{Name: address, Net: "unix"})
	if err != nil {
		return nil, err
	}
	socket.SetUnlinkOnClose(false) // by then the address may name another file
	return socket, nil
}

// addressIn returns an address for the socket in dir, which is good until done is called.
func addressIn(dir string) (address string, done func()) {
	address = filepath.Join(dir, socketFile)
	if len(address) > longestAddress && runtime.GOOS == "linux" {
		if folder, err := os.Open(dir); err == nil {
			return fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), socketFile), func() { _ = folder.Close() }
		}
	}
	return address, func() {}
}

// answer serves one connection. If it fails, the other process sees the connection end.
func (h *host) answer(life context.Context, conn net.Conn) {
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(requestTime))
	var q request
	if _, err := conn.Write([]byte{0}); err != nil || gob.NewDecoder(conn).Decode(&q) != nil {
		return
	}
	_ = conn.SetDeadline(time.Now().Add(requestTime + q.Span.Wait))
	if q.Method == commit {
		life = context.WithoutCancel(life)
	}
	ctx, cancel := context.WithCancel(life)
	defer cancel()
	go func() { _, _ = conn.Read([]byte{0}); cancel() }() // the other process has given up
	r, err := q.applyTo(ctx, h.store)
	if err != nil && ctx.Err() != nil {
		return
	}
	if err != nil {
		r.Error, r.Full = err.Error(), errors.Is(err, store.ErrFull)
	}
	_ = gob.NewEncoder(conn).Encode(r)
}

// ask sends a request to the host of the store in dir.
func ask(ctx context.Context, dir string, q request) (r reply, _ error) {
	address, done := addressIn(dir)
	conn, err := new(net.Dialer).DialContext(ctx, "unix", address)
	done()
	if err != nil {
		return r, errNoHost
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if _, err := conn.Read([]byte{0}); err != nil {
		return r, errNoHost
	}
	if err = gob.NewEncoder(conn).Encode(q); err == nil {
		err = gob.NewDecoder(conn).Decode(&r)
	}
	switch {
	case err == nil:
		return r, r.err()
	case ctx.Err() != nil:
		return reply{}, ctx.Err()
	case q.Method == commit:
		return reply{}, errInDoubt
	default:
		return reply{}, errNoHost
	}
}
