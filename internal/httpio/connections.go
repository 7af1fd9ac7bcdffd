package httpio

import (
	"net"
	"net/http"
	"sync"
	"time"
)

// spareAfter is how long a connection must have been idle to be closed for another.
// One that was used more lately is likely to have a request on its way.
const spareAfter = time.Second

// LimitConnections keeps a server to so many connections. At the bound, idle ones are
// closed; until there are any, new ones wait in the kernel's queue. It takes the
// listener that RefuseSlowHeaders returned, and the server must serve its own.
func LimitConnections(server *http.Server, listener net.Listener, most int64) net.Listener {
	l := &limitedListener{Listener: listener, places: make(chan struct{}, most), closed: make(chan struct{}), start: time.Now()}
	l.markClosed = sync.OnceFunc(func() { close(l.closed) })
	next := server.ConnState
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		l.note(conn, state)
		next(conn, state)
	}
	return l
}

type limitedListener struct {
	net.Listener
	places     chan struct{}
	open       sync.Map // its keys are *watchedConn
	closed     chan struct{}
	markClosed func()
	start      time.Time
}

func (l *limitedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	for {
		select {
		case l.places <- struct{}{}:
			return conn, nil
		default:
			l.closeIdle()
		}
		select {
		case l.places <- struct{}{}:
			return conn, nil
		case <-time.After(spareAfter / 4):
		case <-l.closed:
			_ = conn.Close()
			return nil, net.ErrClosed
		}
	}
}

func (l *limitedListener) Close() error {
	l.markClosed()
	return l.Listener.Close()
}

func (l *limitedListener) note(conn net.Conn, state http.ConnState) {
	socket, watched := belowTLS(conn).(*watchedConn)
	switch {
	case state == http.StateClosed, state == http.StateHijacked: // only ever to hang up
		l.open.Delete(socket)
		<-l.places
	case !watched:
	case state == http.StateNew:
		l.open.Store(socket, nil)
	case state == http.StateIdle:
		socket.spareAt.Store(int64(time.Since(l.start) + spareAfter))
	default:
		socket.spareAt.Store(0)
	}
}

func (l *limitedListener) closeIdle() {
	now := int64(time.Since(l.start))
	for key := range l.open.Range {
		socket := key.(*watchedConn)
		if at := socket.spareAt.Load(); at != 0 && at <= now {
			_ = socket.Close() // its server notices, and reports it closed
		}
	}
}
