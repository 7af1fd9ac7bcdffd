package stdio

import (
	"bufio"
	"errors"
	"strings"

	"golang.org/x/time/rate"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// A line of stderr is redacted whole and then cut, so that no half of a secret shows.
const (
	maxLogLine   = 64 << 10
	maxLogShown  = 2 << 10
	logPerSecond = 50
	logBurst     = 500
)

func (p *process) readMessages() {
	lines := bufio.NewReaderSize(p.child.stdout, 32<<10)
	for {
		line, err := protocol.ReadLine(lines, p.limit)
		switch {
		case errors.Is(err, protocol.ErrTooLarge):
			p.dropLarge(line)
		case err != nil:
			return
		default:
			for _, m := range protocol.ParseAll(line) {
				if m.IsJSONRPC() {
					p.route(m)
				}
			}
		}
	}
}

// dropLarge fails the call that a message answers, if its edges tell which. Else
// that call runs into its time-out.
func (p *process) dropLarge(edges []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c := p.callWith(protocol.EdgeID(edges)); c != nil {
		p.finish(c, protocol.ErrTooLarge)
	}
}

func (p *process) readLog() {
	log := p.log.With("pid", p.child.cmd.Process.Pid)
	lines, allowance, dropped := bufio.NewReader(p.child.stderr), rate.NewLimiter(logPerSecond, logBurst), 0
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
			text := p.redactor.Load().Text(string(line))
			log.Info("stderr", "line", strings.ToValidUTF8(text[:min(len(text), maxLogShown)], "?"))
		}
	}
}
