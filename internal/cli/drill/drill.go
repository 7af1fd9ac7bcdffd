// Package drill runs a copy of a config in real gateways, in front of a stand-in for
// every tool, and judges by the stand-in's ledger what crashes, lost answers,
// revocations and changed drafts do to each tool.
package drill

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgw/toolgw/internal/config"
)

const (
	// patience bounds each wait for a gateway.
	patience = time.Minute
	// width is how many tools are drilled at once.
	width = 64
)

// Options say what to drill.
type Options struct {
	ConfigFile string
	// CaseFiles hold calls to use before any is made up.
	CaseFiles []string
	// Command, with a config's path added, starts a gateway that prints its agents' and
	// its admin URL on one line, and ends when its standard input does.
	Command []string
}

// Report has a finding for each tool and question, in that order.
type Report struct {
	Findings []Finding
	// Notes say where the drill's gateway may decide otherwise than the real one.
	Notes []string
}

type drill struct {
	copy    *config.StandIn
	cfg     *config.Config
	command []string
	tools   standIn
	client  *http.Client
	start   time.Time
	ids     atomic.Int64 // of MCP requests
	// subjects are those that a call gets through to.
	subjects []*subject
}

// Run drills a config. An error means that the drill itself could not be held.
func Run(ctx context.Context, o Options) (*Report, error) {
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("starting the stand-in: %w", err)
	}
	d := &drill{command: o.Command, start: time.Now(), client: &http.Client{Transport: &http.Transport{}, Timeout: patience}}
	server := &http.Server{Handler: &d.tools, ReadHeaderTimeout: patience}
	go server.Serve(listener) //nolint:errcheck // ends with Close
	defer server.Close()

	if d.copy, err = config.LoadStandIn(o.ConfigFile, "http://"+listener.Addr().String()); err != nil {
		return nil, err
	}
	d.cfg = d.copy.Config
	var given []config.Case
	for _, file := range o.CaseFiles {
		loaded, err := config.LoadCases(file, d.cfg)
		if err != nil {
			return nil, err
		}
		given = append(given, loaded...)
	}
	all := subjectsOf(d.cfg, given)
	if len(all) == 0 {
		return nil, errors.New("the config lists no tool and denies unlisted calls, so there is nothing to drill")
	}
	d.subjects = slices.DeleteFunc(slices.Clone(all), func(s *subject) bool { return s.plain == nil })
	for _, stage := range []func(context.Context, *gateway) error{stopMidWrite, loseAnswers, resume, changeDrafts, reconstruct} {
		if err := d.inGateway(ctx, stage); ctx.Err() != nil {
			return nil, errors.New("the drill was interrupted")
		} else if err != nil {
			return nil, err
		}
	}
	return d.report(all), nil
}

func (d *drill) report(all []*subject) *Report {
	r := &Report{Notes: d.copy.Notes}
	for _, s := range all {
		if s.plain != nil {
			s.flagSettings(d.cfg)
		}
		for _, q := range Questions {
			f := s.on(q)
			switch {
			case s.plain == nil:
				f.flag(NotTried, "no call that drill made up gets through; the likeliest is "+s.refusal, fixCases)
			case q == ChangedDraft && s.asking != nil:
				f.Call = s.asking.String()
			default:
				f.Call = s.plain.String()
			}
			r.Findings = append(r.Findings, *f)
		}
	}
	return r
}

// probes returns a new one for each subject that fits.
func (d *drill) probes(m mishap, fits func(*subject) bool) (probes []*probe) {
	for _, s := range d.subjects {
		if fits == nil || fits(s) {
			probes = append(probes, d.tools.newProbe(s, s.plain, m))
		}
	}
	return probes
}

// together works on several items at once, and returns when all are done.
func together[T any](items []T, work func(int, T)) {
	var running sync.WaitGroup
	places := make(chan struct{}, width)
	for i, item := range items {
		places <- struct{}{}
		running.Go(func() {
			defer func() { <-places }()
			work(i, item)
		})
	}
	running.Wait()
}
