package drill

import (
	"context"
	"errors"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
)

// variant is a call to a tool whose retries differ from it in one way.
type variant struct {
	difference difference
	changes    []change
	first      *sample
	// retries differ from each other too, so that the second is not simply known as the first again.
	retries [2]*sample
	// findings hold what the stages saw, until they are added to the tool's own.
	findings map[Question]*Finding
	// twice lists the questions under which the ledger showed a second effect.
	twice []Question
	// approved is set if a retry got through only because it was approved like a new call.
	approved bool
}

// tryVariants runs the stages that retry calls again, with retries that differ. The variants of one
// tool each need a store of their own, since they would otherwise be retries of each other.
func (d *drill) tryVariants(ctx context.Context) error {
	inParallel(d.tested, func(_ int, s *testedTool) { s.findVariants(d.cfg) })
	failures := make([]error, len(finders))
	inParallel(finders, func(i int, finder finder) {
		var tools []*testedTool
		for _, s := range d.tested {
			for _, v := range s.variants {
				if v.difference == finder.difference {
					tools = append(tools, &testedTool{id: s.id, tool: s.tool, allowed: v.first, findings: v.findings, variant: v})
				}
			}
		}
		if tools != nil {
			failures[i] = d.runStages(ctx, tools, stopMidWrite, loseAnswers, retryFinished)
		}
	})
	return errors.Join(failures...)
}

// findVariants makes a variant for each difference that the tool's retries may have. A tool that does
// even an equal retry twice gets none, because that is to be fixed first.
func (s *testedTool) findVariants(cfg *config.Config) {
	if s.doneTwice {
		return
	}
	samples := s.given
	if samples == nil {
		samples = []*sample{s.allowed}
	}
	var known []clues
	for _, from := range samples {
		if s.creates(from) {
			known = append(known, clues{s.tool, from, s.fieldsOf(from)})
		}
	}
	if known == nil && s.allowed.call.Effect == call.Write {
		s.finding(LostResponse).note("its name says that a second call creates nothing, so no retry that differs was sent")
	}
	for _, finder := range finders {
		var best *variant
		for _, c := range known {
			if v := s.variantOf(cfg, c.from, finder.find(c)); v != nil && (best == nil || v.outranks(best)) {
				best = v
			}
		}
		if best != nil {
			best.difference = finder.difference
			s.variants = append(s.variants, best)
		}
	}
}

// variantOf applies those of the changes that the config lets through. It returns nil if there are none.
func (s *testedTool) variantOf(cfg *config.Config, from *sample, changes []change) *variant {
	v := &variant{first: from, retries: [2]*sample{from, from}, findings: map[Question]*Finding{}}
	for _, c := range changes {
		with := func(base *sample, value any) *sample {
			changed, ok := withField(base.Case, c.at, value)
			if !ok {
				return nil
			}
			if c.certainty == invented && c.inHeader() {
				changed.Caller.User = "" // the drill's own user would connect the two calls, and real callers may have none
			}
			judged, _ := s.judge(cfg, changed)
			return judged
		}
		first, retries := with(v.first, c.value), [2]*sample{with(v.retries[0], c.inRetry(1)), with(v.retries[1], c.inRetry(2))}
		if first != nil && retries[0] != nil && retries[1] != nil {
			v.first, v.retries, v.changes = first, retries, append(v.changes, c)
		}
	}
	if v.changes == nil {
		return nil
	}
	return v
}

// outranks prefers the variant that is likelier to be done twice: one that is not held by a key, and
// then the one with more changes.
func (v *variant) outranks(other *variant) bool {
	if keyless := v.first.call.Key == ""; keyless != (other.first.call.Key == "") && v.changes[0].remedy != ignoreKeys {
		return keyless
	}
	return len(v.changes) > len(other.changes)
}

// retryVariant sends a probe's next retry, and adds to a finding what the ledger then shows. If the retry
// needs an approval it gets one, as it would from an operator who takes it for a new call.
func (g *gateway) retryVariant(ctx context.Context, p *probe, q Question, event string) {
	v, f := p.variant, p.finding(q)
	retry := v.retries[p.retried].Case
	p.retried++
	_, before := p.ledger()
	got := g.sendUntilSettled(ctx, p, retry)
	asked := g.approve(ctx, got)
	if asked {
		got = g.sendUntilSettled(ctx, p, retry)
	}
	requests, effects := p.ledger()
	f.saw("%s, and the retry was %s: it got %s; ledger: %d received, %d carried out", event, describe(v.difference, v.changes), got, requests, effects)
	switch {
	case effects > before:
		v.twice, v.approved = append(v.twice, q), asked
	case got.code == call.Denied && len(g.cfg.Steps) > 0: // it was allowed until its first call became a step
	case requests == 1 && !got.heldBack():
		f.inconclusive("the retry that was "+string(v.difference), got)
	}
}
