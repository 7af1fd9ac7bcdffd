package stdio

import (
	"bufio"
	"errors"
	"io"
	"log/slog"
	"strings"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/redact"
)

// A line of stderr is redacted whole and then cut, so that no half of a secret shows.
const (
	maxLogLine   = 64 << 10
	maxLogShown  = 2 << 10
	logPerSecond = 50
	logBurst     = 500
)

// logStderr logs each line of a child's stderr until that ends. It counts and drops the lines
// that come too fast or are too long. The redactor changes with the config.
func logStderr(stderr io.Reader, log *slog.Logger, redactor *atomic.Pointer[redact.Redactor]) {
	lines, allowance, dropped := bufio.NewReader(stderr), rate.NewLimiter(logPerSecond, logBurst), 0
	report := func() {
		if dropped > 0 {
			log.Warn("lines of stderr were too many or too long to log", "lines", dropped)
		}
		dropped = 0
	}
	defer report()
	for {
		line, err := protocol.ReadLine(lines, maxLogLine)
		switch {
		case err != nil && !errors.Is(err, protocol.ErrTooLarge):
			return
		case len(line) == 0:
		case err != nil || !allowance.Allow():
			dropped++
		default:
			report()
			text := redactor.Load().Text(string(line))
			log.Info("stderr", "line", strings.ToValidUTF8(text[:min(len(text), maxLogShown)], "?"))
		}
	}
}
