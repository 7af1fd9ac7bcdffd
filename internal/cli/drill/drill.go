// Package drill is `toolgw drill`. It tests what a user's config guarantees for each of its tools,
// without calling anything real.
//
// It first finds, for each tool, a sample call that the config allows (tool.go). It takes one from
// the user's cases, or makes one up from the tool's schema and rules (generate.go). It then runs a
// copy of the config in real gateway processes, with every upstream replaced by a stand-in server
// (standin.go). In five stages it kills the gateway, loses answers, revokes agents, changes approved
// drafts and plants secrets. The stand-in keeps a ledger of the requests that reach it, and the
// findings come from that ledger and not from what the gateway says.
//
// Real retries are often not equal to the first call. So the drill finds the fields in which a tool's
// retries may differ (clues.go), runs the stages that retry once more for each kind of
// difference (variants.go), and works out the config that would stop them (fixes.go).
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
	// waitTime is the longest that the drill waits for a gateway.
	waitTime = time.Minute
	// maxParallel is how many tools are drilled at once.
	maxParallel = 64
)

// Options say what to drill.
type Options struct {
	Config config.Input
	// CaseFiles hold the user's own calls, which are preferred to those that the drill makes up.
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
	standIn standIn
	client  *http.Client
	start   time.Time
	ids     atomic.Int64 // of MCP requests
	// tested are the tools for which an allowed call was found.
	tested []*testedTool
}

// Run drills a config. An error means that the drill itself could not be run.
func Run(ctx context.Context, o Options) (*Report, error) {
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("starting the stand-in: %w", err)
	}
	d := &drill{command: o.Command, start: time.Now(), client: &http.Client{Transport: &http.Transport{}, Timeout: waitTime}}
	server := &http.Server{Handler: &d.standIn, ReadHeaderTimeout: waitTime}
	go server.Serve(listener) //nolint:errcheck // ends with Close
	defer server.Close()

	d.copy, err = config.LoadStandIn(o.Config, "http://"+listener.Addr().String())
	if err != nil {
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
	all := toolsToTest(d.cfg, given)
	if len(all) == 0 && d.copy.Others != config.OthersPass {
		return nil, errors.New("the config lists no tool and denies unlisted calls, so there is nothing to drill")
	}
	d.tested = slices.DeleteFunc(slices.Clone(all), func(s *testedTool) bool { return s.allowed == nil })
	err = d.runStages(ctx, d.tested, stopMidWrite, loseAnswers, resume, changeDrafts, checkAudit)
	if err == nil {
		err = d.tryVariants(ctx)
	}
	if ctx.Err() != nil {
		return nil, errors.New("the drill was interrupted")
	}
	if err != nil {
		return nil, err
	}
	return d.report(all), nil
}

// stage is one part of a drill. It adds to the findings of the gateway's tools.
type stage func(context.Context, *gateway) error

func (d *drill) runStages(ctx context.Context, tools []*testedTool, stages ...stage) error {
	for _, run := range stages {
		if err := d.inGateway(ctx, tools, run); err != nil {
			return err
		}
	}
	return nil
}

func (d *drill) report(all []*testedTool) *Report {
	r := &Report{Notes: d.copy.Notes}
	for _, s := range all {
		if s.allowed != nil {
			s.flagVariants()
			s.flagSettings(d.cfg)
			s.flagGuardedHosts(d.copy)
		}
		for _, q := range Questions {
			f := s.finding(q)
			switch {
			case s.allowed == nil && slices.ContainsFunc(s.tool.Allow, func(a config.Allow) bool { return a.Steps().Read }):
				f.flag(NotTried, "no call gets through in a run with no steps; the likeliest is "+s.refusal,
					"drill a copy of the config whose allow asks for no earlier step, or give a case that needs none")
			case s.allowed == nil:
				f.flag(NotTried, "no call that drill made up gets through; the likeliest is "+s.refusal, fixCases)
			case q == ChangedDraft && s.asking != nil:
				f.Call = s.asking.String()
			default:
				f.Call = s.allowed.String()
			}
			r.Findings = append(r.Findings, *f)
		}
	}
	if d.copy.Others == config.OthersPass {
		r.Findings = append(r.Findings, passedHosts(d.copy.OthersName)...)
	}
	return r
}

// probes returns a new probe for each of the gateway's tools that fits, or for all of them if fits is nil.
func (g *gateway) probes(r reaction, fits func(*testedTool) bool) (probes []*probe) {
	for _, s := range g.tools {
		if fits == nil || fits(s) {
			probes = append(probes, g.standIn.newProbe(s, s.allowed, r))
		}
	}
	return probes
}

// inParallel calls work for each item, up to maxParallel at a time, and returns when all are done.
func inParallel[T any](items []T, work func(int, T)) {
	var running sync.WaitGroup
	places := make(chan struct{}, maxParallel)
	for i, item := range items {
		places <- struct{}{}
		running.Go(func() {
			defer func() { <-places }()
			work(i, item)
		})
	}
	running.Wait()
}
