package pipeline_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/toolgw/toolgw/internal/call"
	pt "github.com/toolgw/toolgw/internal/testutil/pipelinetest"
)

var runByClaim = pt.Config{Upstream: `run: "{{ args.claim }}"`}

func TestRunFromTheArguments(t *testing.T) {
	t.Parallel()
	pt.Run(t, "names", runByClaim, func(t *testing.T, g *pt.Gateway) {
		for body, want := range map[string]string{
			`{"claim":"c1"}`: "c1", `{"claim":" c2\u200b"}`: "c2", `{"claim":17}`: "17", `{"claim":18.0}`: "18", `{"claim":1e6}`: "1000000",
			`{"claim":9007199254740993}`: "9007199254740993",
			// These give no name, and are sent in no run.
			`{}`: "", `{"claim":null}`: "", `{"claim":" "}`: "", `{"claim":{"id":1}}`: "", `[{"claim":"c3"}]`: "", `"text"`: "", ``: "",
		} {
			pt.Equal(t, "the run of "+body, g.Record(g.Do(pt.Request{Target: "POST /pay", Body: body}).WantFresh(200)).Run, want)
		}
		file := g.Do(pt.Request{Target: "PUT /photo", Body: "\x89PNG", Header: http.Header{"Content-Type": {"image/png"}}})
		pt.Equal(t, "the run of a file", g.Record(file.WantFresh(200)).Run, "")
	})
	pt.Run(t, "a name that cannot be used is refused", runByClaim, func(t *testing.T, g *pt.Gateway) {
		for _, body := range []string{
			`{"Claim":"c1"}`, `{"claim":"c1","claim":"c2"}`, `{"claim":["c1"]}`, `{"claim":1e30}`, `{"claim":"c1"`,
			`{"claim":"` + strings.Repeat("x", 256) + `"}`,
		} {
			g.Do(pt.Request{Target: "POST /pay", Body: body}).WantRefused(call.BadRequest)
		}
		g.Do(pt.Request{Target: "POST /pay?claim=c1", Body: `{}`}).WantRefused(call.BadRequest)
		g.Tool.WantSent(0)
	})
	pt.Run(t, "the call's own run comes first", runByClaim, func(t *testing.T, g *pt.Gateway) {
		byToken := g.Do(pt.Request{Target: "POST /pay", Body: `{"claim":"c1"}`, Run: "token"})
		byHeader := g.Do(pt.Request{Target: "POST /pay", Body: `{"claim":"c1"}`, Header: http.Header{"Toolgw-Run": {"header"}}})
		pt.Equal(t, "the runs", g.Record(byToken).Run+" "+g.Record(byHeader).Run, "token header")
	})
	tools := pt.Config{Upstream: `run: "{{ args.claim }}", tools: {
		close: {match: "POST /claims/{id}/close", run: "{{ params.id }}"}, note: {match: "POST /notes", run: ""}}`}
	pt.Run(t, "a tool replaces its upstream's", tools, func(t *testing.T, g *pt.Gateway) {
		pt.Equal(t, "by the path", g.Record(g.Do(pt.Request{Target: "POST /claims/c7/close", Body: `{"claim":"c1"}`})).Run, "c7")
		pt.Equal(t, "turned off", g.Record(g.Do(pt.Request{Target: "POST /notes", Body: `{"claim":"c1"}`})).Run, "")
	})
	limited := pt.Config{Upstream: `run: "{{ args.claim }}", limits: [{per: [run], window: 1h, max: 1}]`}
	pt.Run(t, "revocations and limits go by it", limited, func(_ *testing.T, g *pt.Gateway) {
		g.Revoke("run", "c1")
		g.Do(pt.Request{Target: "POST /pay", Body: `{"claim":"c1"}`}).WantRefused(call.Revoked)
		g.Do(pt.Request{Target: "POST /pay", Body: `{"claim":"c2"}`}).WantFresh(200)
		g.Do(pt.Request{Target: "POST /letters", Body: `{"claim":"c2"}`}).WantRefused(call.LimitExceeded)
		g.Do(pt.Request{Target: "POST /pay", Body: `{"claim":"c3"}`}).WantFresh(200)
	})
	told := pt.Config{Upstream: `run: "{{ args.claim }}", headers: {X-Case: "{{ run }}"}`}
	pt.Run(t, "a header for the upstream can name it", told, func(_ *testing.T, g *pt.Gateway) {
		g.Do(pt.Request{Target: "POST /pay", Body: `{}`}).WantRefused(call.Denied)
		g.Do(pt.Request{Target: "POST /pay", Body: `{"claim":"c1"}`}).WantFresh(200)
		g.Tool.WantSent(1)
	})
}

func TestAnActionKeepsItsNamesWhenItsRunIsNamedAnew(t *testing.T) {
	t.Parallel()
	prefixed := pt.Config{Upstream: `run: "claim-{{ args.claim }}"`}
	for name, configs := range map[string][2]pt.Config{"added": {{}, runByClaim}, "removed": {runByClaim, {}}, "changed": {runByClaim, prefixed}} {
		pt.Run(t, name, configs[0], func(_ *testing.T, g *pt.Gateway) {
			pay := pt.Request{Target: "POST /pay", Body: `{"claim":"c1"}`}
			first := g.Do(pay).WantFresh(200)
			g.Reload(configs[1])
			g.Do(pay).WantReplayOf(first)
			g.Tool.WantSent(1)
		})
	}
	pt.Run(t, "equal calls in two runs are two actions", pt.Config{Upstream: `run: "{{ headers['x-request-id'] }}"`}, func(_ *testing.T, g *pt.Gateway) {
		in := func(run string) pt.Request {
			return pt.Request{Target: "POST /pay", Body: `{}`, Header: http.Header{"X-Request-Id": {run}}}
		}
		first, second := g.Do(in("a")).WantFresh(200), g.Do(in("b")).WantFresh(200)
		g.Do(in("a")).WantReplayOf(first)
		g.Do(in("b")).WantReplayOf(second)
		g.Tool.WantSent(2)
	})
}
