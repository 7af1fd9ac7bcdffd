package test

import (
	"fmt"
	"testing"

	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/test/rig"
)

func TestObserveModeChangesNothingAndSaysWhatEnforceWould(t *testing.T) {
	t.Parallel()
	fixture := rig.NewFixture(t, rig.Config{
		Top: `mode: observe
rules:
  - {name: wire, when: 'tool == "wire"', then: halt}
  - {name: planted, stage: result, when: 'tool == "mail"', then: halt}`,
		Upstream: `key_header: Idempotency-Key, loop: {repeats: 1}, concurrency: {max: 1}, tools: {
			pay: {match: "/pay/*", allow: args.amount <= 10}, twin: {match: "/twin/*"}, lost: {match: "/lost/*"},
			wire: {match: "/wire/*"}, mail: {match: "/mail/*"}, loop: {match: "/loop/*"}, busy: {match: "/busy/*"},
			few: {match: "/few/*", limits: [{per: all, window: 1h, max: 1}]},
			typed: {match: "/typed/*", schema: {args: {required: [amount]}, result: {type: object}}}}`,
	})
	want := map[string]string{}
	observe := func(tool, summary string, status int, bodies ...string) {
		want[tool] = summary
		fixture.Scenario(tool, tool, func(s *rig.Scenario) {
			s.Answer(rig.JSON(status, `"its own"`))
			for i, body := range bodies {
				rig.Equal(s.T, "the answer", s.Post(body).WantFresh(status).Body, `"its own"`)
				got := s.WantSent(i + 1)[i]
				rig.Equal(s.T, "the body and the key", got.Body+got.Header.Get("Idempotency-Key"), body)
			}
		})
	}
	observe("pay", "4 map[bad_request:1 denied:2] map[api.pay.allow:2]", 201, refund, refund, `{"amount":1}`, `{"amount":1,"amount":2}`)
	observe("wire", "2 map[denied:2] map[wire:2]", 201, refund, refund)
	observe("mail", "2 map[result_withheld:2] map[planted:2]", 201, "1", "2")
	observe("lost", "2 map[outcome_unknown:1] map[]", 500, refund, refund)
	observe("loop", "2 map[loop_detected:1] map[]", 400, refund, refund)
	observe("few", "3 map[limit_exceeded:1 replayed:1] map[api.few.limits[0]:1]", 201, "1", "2", "1")
	observe("typed", "2 map[bad_result:1 invalid_arguments:1] map[api.typed.schema:2]", 201, refund, "{}")

	want["twin"] = "3 map[key_reused:1 replayed:1] map[]"
	fixture.Scenario("twin", "the agent's key reaches the tool", func(s *rig.Scenario) {
		for i, body := range []string{refund, refund, "{}"} {
			s.Post(body, s.Key).WantFresh(201)
			rig.Equal(s.T, "the key", "Idempotency-Key: "+s.WantSent(i + 1)[i].Header.Get("Idempotency-Key"), s.Key)
		}
	})
	want["busy"] = "3 map[in_progress:1 limit_exceeded:1] map[api.concurrency:1]"
	fixture.Scenario("busy", "no call is held", func(s *rig.Scenario) {
		held, release := rig.Held(s.T)
		s.Answer(held, rig.Created)
		first, _ := s.Begin("POST", s.Path, refund)
		s.AwaitSent(1)
		s.Post(refund).WantFresh(201)
		s.Post("{}").WantFresh(201)
		release()
		rig.Receive(s.T, "the first call", first).WantFresh(201)
	})
	want["GET /plain/{id}"] = "2 map[] map[]"
	fixture.Scenario("plain", "a caller must still be known and not revoked", func(s *rig.Scenario) {
		s.Get().WantFresh(200)
		s.Get("Authorization:").WantProblem(401, "unauthenticated")
		s.Run("revoke", "agent", "bot", "--reason", "a test")
		s.Get().WantProblem(403, "revoked")
		s.WantSent(1)
	})

	rows := rig.Rows[admin.Observed](fixture.Gateway, "policy", "observed")
	rig.Equal(t, "rows", len(rows), len(want))
	for _, row := range rows {
		rig.Equal(t, row.Tool, fmt.Sprint(row.Calls, " ", row.Would, " ", row.Rules), want[row.Tool])
	}
}
