package pipeline_test

import (
	"strings"
	"testing"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/pipeline"
	pt "github.com/toolgw/toolgw/internal/testutil/pipelinetest"
)

func withTop(c pt.Config, top string) pt.Config { c.Top += top; return c }

// longPayment has its payee and its secret after a memo of some size.
func longPayment(size int) string {
	return `{"memo":"` + strings.Repeat("x", size) + `","to":{"payee":"acct_17","password":"hunter2-hunter2"}}`
}

func TestMaxPayload(t *testing.T) {
	const smallest = "audit: {max_payload: 64B}"
	pt.Run(t, "follows a reload", pt.Config{}, func(t *testing.T, g *pt.Gateway) {
		body := longPayment(2 << 20)
		g.Tool.Answer(pt.JSON(200, body))
		for size, most := range map[string]int{"64B": 64, "16KiB": 16 << 10, "1MiB": 1 << 20} {
			g.Reload(pt.Config{Top: "audit: {max_payload: " + size + "}"})
			record := g.Record(g.Do(keyed(saying(pay, body), size)).WantFresh(200))
			for _, kept := range []int{len(record.Args), len(record.Result)} {
				if kept > most || kept < most/4 {
					t.Errorf("with %s, the record keeps %d bytes", size, kept)
				}
			}
		}
	})
	pt.Run(t, "does not shorten an approval", withTop(approving(""), smallest), func(t *testing.T, g *pt.Gateway) {
		reply := g.Do(saying(pay, longPayment(1000)))
		_, content := g.Approval(askedFor(reply))
		wantOnly(t, "the approval", content, "acct_17 "+strings.Repeat("x", 1000), "hunter2")
		wantOnly(t, "the record", g.Record(reply).Args, "", "acct_17")
	})
	pt.Run(t, "does not shorten a delivery's summary", withTop(queueing(""), smallest), func(t *testing.T, g *pt.Gateway) {
		away(g)
		wantText(t, "the summary", g.Delivery(g.Do(saying(pay, longPayment(1000))).WantQueued()).Summary, "acct_17")
	})
	pt.Run(t, "leaves an intent what is cut", pt.Config{Top: smallest}, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Drop)
		intent, err := pipeline.IntentRecord(g.Action(g.Do(saying(pay, longPayment(1000))).WantUnknown()))
		pt.Equal(t, "the error", err, nil)
		wantOnly(t, "the uncut arguments", intent.Uncut, "acct_17", "hunter2")
		wantNoSecret(t, "the intent's record", string(audit.Encode(intent)), "acct_17")
	})
}

func TestAMaskedKeyIsInNoRecordOfAQueuedWrite(t *testing.T) {
	for masked, want := range map[string]string{"idempotency-key": "", "x-other": "key-of-kim"} {
		config := queueing("redact: [headers." + masked + "]")
		config.Upstream += ", drop_headers: [Idempotency-Key]"
		pt.Run(t, masked, config, func(t *testing.T, g *pt.Gateway) {
			tool := away(g)
			queued := g.Do(keyed(pay, "key-of-kim")).WantQueued()
			tool.end(pt.OK)
			pt.Equal(t, "the key of the agent's call", g.Record(queued).Key, want)
			pt.Equal(t, "the key of the call that sent it", g.Record(sendingCall(g.Delivery(queued))).Key, want)
		})
	}
}

func TestPatternsSpareAListedToolsName(t *testing.T) {
	config := pt.Config{Top: "audit: {mask: [{pattern: 'pay_[a-z]+'}]}", Upstream: "tools: {pay_out: {match: POST /pay}}"}
	pt.Run(t, "in its record", config, func(t *testing.T, g *pt.Gateway) {
		record := g.Record(g.Do(saying(pay, `{"id":"pay_abc"}`)).WantFresh(200))
		pt.Equal(t, "the record", record.Tool+string(record.Args), `pay_out{"id":"[redacted]"}`)
	})
}
