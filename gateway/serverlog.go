package gateway

import (
	"log"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// A server may log serverLogBurst lines at once, and then one each serverLogEvery.
const (
	serverLogBurst = 20
	serverLogEvery = time.Minute
)

// serverLog passes an HTTP server's complaints on to the process log, up to a rate. Anyone who can
// connect can cause one, for example by failing a TLS handshake.
type serverLog struct {
	to        *slog.Logger
	allowance *rate.Limiter
	leftOut   atomic.Int64
}

func newServerLog(to *slog.Logger) *log.Logger {
	return log.New(&serverLog{to: to, allowance: rate.NewLimiter(rate.Every(serverLogEvery), serverLogBurst)}, "", 0)
}

func (l *serverLog) Write(line []byte) (int, error) {
	message := strings.TrimSpace(string(line))
	panicked := strings.HasPrefix(message, "http: panic") || strings.HasPrefix(message, "http2: panic")
	if !panicked && !l.allowance.Allow() {
		l.leftOut.Add(1)
		return len(line), nil
	}
	to := l.to
	if n := l.leftOut.Swap(0); n > 0 {
		to = to.With("earlier_lines_left_out", n)
	}
	to.Warn(message)
	return len(line), nil
}
