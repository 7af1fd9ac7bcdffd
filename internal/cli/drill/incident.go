package drill

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/ops/admin"
)

// checkAudit has each tool echo the credentials that it gets. It then checks that the audit log
// tells of the call, and that neither that log nor the process log shows any secret.
func checkAudit(ctx context.Context, g *gateway) error {
	probes := g.probes(echoes, nil)
	secrets, told := make([][]string, len(probes)), make([]answer, len(probes))
	inParallel(probes, func(i int, p *probe) {
		secrets[i] = append(p.plant(g.cfg), g.token(p.sample.Caller))
		told[i] = g.begin(ctx, p)
	})
	log, err := g.export(ctx)
	if err != nil {
		return err
	}
	chain, err := admin.Get[audit.Report](ctx, &g.admin, "/v1/audit/verify")
	if err != nil {
		return fmt.Errorf("verifying the audit log: %w", err)
	}
	g.kill()
	written := slices.Concat(log.text, g.log.Bytes())
	shown := func(secret string) bool { return secret != "" && bytes.Contains(written, []byte(secret)) }
	configShown := slices.ContainsFunc(g.copy.Canaries, shown)
	inParallel(probes, func(i int, p *probe) {
		f := p.finding(Audit)
		if p.requests() == 0 {
			f.inconclusive("the call", told[i])
			return
		}
		p.judgeRecord(f, log)
		if len(chain.Faults) > 0 {
			f.flag(Fails, "the audit log does not verify", fixFault)
		}
		if configShown || slices.ContainsFunc(secrets[i], shown) {
			f.flag(Fails, "a planted secret is in the audit export or the process log", fixFault)
		} else {
			f.note("the tool echoed its request's headers; none of %d planted secrets is in the export or the process log", len(secrets[i])+len(g.copy.Canaries))
		}
		for _, credential := range p.tool.Upstream.Credentials {
			if bytes.Contains(told[i].body, []byte(credential.Reveal())) {
				f.flag(Fails, "the agent was handed the upstream's credential", p.faultOrObserve())
			}
		}
	})
	return nil
}

// plant puts made-up secrets into the call and the tool's answer, and returns them. They go wherever
// the config says to redact, unless the call would then be refused, and under "password" in the answer.
func (p *probe) plant(cfg *config.Config) (secrets []string) {
	fresh := func() string { return "planted" + strings.ToLower(rand.Text()[:12]) }
	for _, path := range append([][]string{{"password"}}, p.tool.Redact.Result...) {
		if len(path) > 0 && !slices.Contains([]string{"structuredContent", "content"}, path[0]) {
			secrets = append(secrets, fresh())
			p.result = put(p.result, path, secrets[len(secrets)-1])
		}
	}
	for _, path := range p.tool.Redact.Args {
		secret := fresh()
		if len(path) == 0 {
			path = place{name}
		}
		if planted := p.with(cfg, p.sample, path, secret); planted != nil {
			p.sample, secrets = planted, append(secrets, secret)
		} else {
			p.finding(Audit).note("nothing could be planted at args.%s, so its redaction was not tried", strings.Join(path, "."))
		}
	}
	return secrets
}

var personal = regexp.MustCompile(`\b(ssn|social security|passport|iban|account number|routing number|tax id|birth|birthday|dob|salary|diagnosis|address|pin|otp|token|secret|password)$`)

func (p *probe) judgeRecord(f *Finding, log *export) {
	r, ok := log.find(p, func(r audit.Record) bool { return r.Type == audit.TypeCall && r.Attempts > 0 })
	if !ok || r.Agent != p.sample.Caller.Agent || r.Outcome == "" || r.PolicyVersion == "" {
		f.flag(Fails, "the audit export does not say who made the call, under which policy, and what came of it", fixFault)
		return
	}
	f.saw("the audit export has %s: agent %s, run %q, decision %s, outcome %s", r.ID, r.Agent, r.Run, r.Decision, r.Outcome)
	sent := map[string]any{}
	leaves(decode(p.sample.call.Body.Args), place{"args"}, func(at place, value any) { sent[at.path()] = value })
	leaves(decode(r.Args), place{"args"}, func(at place, value any) {
		if path := at.path(); sent[path] == value && personal.MatchString(wordsOf(path)) {
			f.flag(Weak, path+" looks private, and is in the audit log as it was sent", "add it to redact")
		}
	})
}

// path writes a place as the config's redact setting does, such as args.items.sku.
func (p place) path() string { return strings.ReplaceAll(strings.Join(p, "."), "."+each, "") }
