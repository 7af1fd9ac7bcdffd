package pipeline_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	pt "github.com/toolgw/toolgw/internal/testutil/pipelinetest"
)

// refund has something for each of the configs below to go by.
var refund = pt.Request{
	Target: "POST /refunds?api_key=agents-own", Body: `{"order":"ord_17","note":"sorry","notify":true}`,
	Header: http.Header{"X-Tenant": {"t1"}, "X-Request-Id": {"r1"}, "Authorization": {"Bearer sk_own"}, "Pay-Key": {"p1"}},
}

func refundTool(settings string) pt.Config {
	return pt.Config{Upstream: "tools: {refund: {match: POST /refunds, " + settings + "}}"}
}

// edits each name an action in another way.
var edits = map[string]pt.Config{
	"default":             {Upstream: "dedupe: {by: content}"},
	"identity":            refundTool(`dedupe: {identity: "{{ args.order }}"}`),
	"renamed identity":    {Upstream: `tools: {repay: {match: POST /refunds, dedupe: {identity: "{{ args.order }}"}}}`},
	"ignore":              refundTool("dedupe: {ignore: [args.note, query.api_key, headers.x-tenant]}"),
	"headers":             refundTool("dedupe: {headers: [x-tenant, x-request-id]}"),
	"keys ignored":        refundTool("dedupe: {keys: ignore}"),
	"defaults":            refundTool("schema: {args: {properties: {notify: {default: true}}}}"),
	"key_header":          refundTool("key_header: Pay-Key, retries: 0"),
	"key in a request id": refundTool("key_header: X-Request-Id, retries: 0"),
	"held credential":     {Upstream: "headers: {Authorization: Bearer sk_held, X-Tenant: t1}"},
	"credential in url":   {URL: "https://tool.example?api_key=held-by-the-gateway"},
}

func TestNoEditLetsARetryThrough(t *testing.T) {
	for before, config := range edits {
		pt.Run(t, before, config, func(t *testing.T, g *pt.Gateway) {
			sent := 0
			for after, edited := range edits {
				for _, key := range []string{"", "k-" + after} {
					done := keyed(saying(refund, fmt.Sprintf(`{"order":"done %s %s","note":"sorry","notify":true}`, after, key)), key)
					done.Header = refund.Header.Clone()
					done.Header.Set("Pay-Key", after+key)
					done.Header.Set("X-Request-Id", after+key)
					g.Reload(config)
					first := g.Do(done).WantFresh(200)
					g.Reload(edited)
					g.Do(done).WantReplayOf(first)
					sent++
					g.Tool.WantSent(sent)
				}
			}
		})
	}
}

func TestAnUnknownActionKeepsItsNames(t *testing.T) {
	pt.Run(t, "for as long as it is unknown", edits["identity"], func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Drop, pt.OK)
		lost := g.Do(keyed(refund, "k")).WantUnknown()
		g.Reload(edits["default"])
		time.Sleep(4 * 24 * time.Hour)
		g.Do(keyed(refund, "k")).WantUnknown()
		g.Resolve(lost, call.NotRun)
		second := g.Do(keyed(refund, "k")).WantFresh(200)
		g.Reload(edits["identity"])
		g.Do(keyed(refund, "k")).WantReplayOf(second)
		g.Tool.WantSent(2)
	})
	pt.Run(t, "and takes those of its reworded retries", edits["ignore"], func(t *testing.T, g *pt.Gateway) {
		reworded := saying(refund, `{"order":"ord_17","note":"so sorry","notify":true}`)
		first := g.Do(refund)
		g.Do(reworded).WantReplayOf(first)
		g.Reload(edits["default"])
		g.Do(reworded).WantReplayOf(first)
		g.Tool.WantSent(1)
	})
}

func TestOtherNamesJoinNothingThatTheConfigKeepsApart(t *testing.T) {
	for _, header := range []string{"X-Tenant", "X-Request-Id"} {
		pt.Run(t, header, edits["headers"], func(t *testing.T, g *pt.Gateway) {
			other := refund
			other.Header = refund.Header.Clone()
			other.Header.Set(header, "another")
			first, second := g.Do(refund).WantFresh(200), g.Do(other).WantFresh(200)
			g.Do(refund).WantReplayOf(first)
			g.Do(other).WantReplayOf(second)
		})
	}
	pt.Run(t, "one key for two identities", edits["identity"], func(_ *testing.T, g *pt.Gateway) {
		g.Do(keyed(refund, "k")).WantFresh(200)
		g.Do(keyed(saying(refund, `{"order":"ord_18"}`), "k")).WantFresh(200)
	})
	pt.Run(t, "a repeat", edits["ignore"], func(_ *testing.T, g *pt.Gateway) {
		g.Do(refund)
		again := repeating(refund, g.Do(refund))
		second := g.Do(again).WantFresh(200)
		g.Reload(edits["headers"])
		g.Do(again).WantReplayOf(second)
	})
	pt.Run(t, "a call after the window", edits["ignore"], func(_ *testing.T, g *pt.Gateway) {
		g.Do(refund)
		g.Do(saying(refund, `{"order":"ord_17","note":"so sorry","notify":true}`))
		time.Sleep(11 * time.Minute)
		g.Do(saying(refund, `{"order":"ord_17","note":"so sorry","notify":true}`)).WantFresh(200)
	})
}

func TestDefaultsEqualWhatIsLeftOut(t *testing.T) {
	schema := `schema: {args: {properties: {currency: {default: eur}, lines: {items: {properties: {count: {default: 1}}}}}}}`
	pt.Run(t, "nested too", refundTool(schema), func(_ *testing.T, g *pt.Gateway) {
		first := g.Do(saying(refund, `{"lines":[{"sku":"a"}]}`))
		g.Do(saying(refund, `{"currency":"eur","lines":[{"sku":"a","count":1.0}]}`)).WantReplayOf(first)
		g.Do(saying(refund, `{"lines":[{"sku":"a","count":2}]}`)).WantFresh(200)
		g.Do(saying(refund, `{"currency":null,"lines":[{"sku":"a"}]}`)).WantFresh(200)
	})
}
