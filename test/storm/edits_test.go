package storm

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"syscall"

	"github.com/toolgw/toolgw/test/rig"
)

// retriedPerReload is how many actions are retried at a gateway whose config has just been edited.
const retriedPerReload = 8

// editFaults has a fault for each edit. It turns that setting on or off, on one gateway after
// another, as a rolling deploy does.
func editFaults() (kinds []faultKind) {
	for _, edit := range edits {
		kinds = append(kinds, faultKind{"edit: " + edit, configLane, func(s *storm, ctx context.Context, f fault) error {
			to := !s.gateways[f.gateway].config.On[edit]
			return s.deploy(ctx, f, func(on map[string]bool) { on[edit] = to })
		}})
	}
	return kinds
}

// mixConfigs gives each gateway a random config of its own, and leaves them so.
func (s *storm) mixConfigs(ctx context.Context, f fault) error {
	return s.deploy(ctx, f, func(on map[string]bool) {
		for _, edit := range edits {
			on[edit] = f.random.IntN(2) == 0
		}
	})
}

// deploy changes the config of each gateway in turn. After each, actions that began before the
// change are retried there.
func (s *storm) deploy(ctx context.Context, f fault, change func(on map[string]bool)) error {
	var retries sync.WaitGroup
	defer retries.Wait()
	for i := range s.gateways {
		g := s.gateways[(f.gateway+i)%len(s.gateways)]
		earlier := s.latest(retriedPerReload, func(a *action) bool { return a.upstream.edited })
		if err := s.reload(ctx, g, change); err != nil {
			return err
		}
		for _, a := range earlier {
			retries.Go(func() { s.call(ctx, a, g, lease/2) })
		}
	}
	return nil
}

// reload changes a gateway's config, and returns when that is in force.
func (s *storm) reload(ctx context.Context, g *gateway, change func(on map[string]bool)) error {
	g.reloading.Lock()
	defer g.reloading.Unlock()
	change(g.config.On)
	if err := g.configure(); err != nil {
		return err
	}
	if at := g.serving.Load(); at != nil {
		_ = at.process.Signal(syscall.SIGHUP) // A gateway that has just been killed reads the file when it starts.
	}
	question := &action{name: probePrefix, token: rig.Token(probePrefix), upstream: steadyHTTP, tool: "version"}
	return keepTrying(ctx, "reloading "+g.name, func(ctx context.Context) error {
		if e := s.send(ctx, question, g, patience); !strings.Contains(e.detail, fmt.Sprintf("(version %d)", g.config.Version)) {
			return fmt.Errorf("it answers %s%s", e.detail, e.Error)
		}
		return nil
	})
}
