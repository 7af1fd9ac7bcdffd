package console

import (
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/toolgw/toolgw/test/rig"
)

// breaker returns the page with only the overview's row for a breaker.
func (p page) breaker(name string) page {
	p.Body = p.find(`<bdi>` + regexp.QuoteMeta(name) + `</bdi>(.*?</span>)`)
	return p
}

const openMark = `<rect class="bad"`

func TestABreakerEndsWithItsProcess(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		s := openShop(t, store)
		for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
			s.Call("GET", "/down", "").WantProblem(502, "upstream_unreachable")
			signIn(t, s.Gateway, viewerToken).get("/").breaker("api.down").want(200, ">open<")
			s.Stop(signal)
			s.Start()
			v := signIn(t, s.Gateway, viewerToken)
			v.get("/metrics").want(200).lacks(`state="open"} 1`)
			v.get("/").breaker("api.down").want(200, ">closed<", openMark)
		}
	})
}

func TestABreakerIsOpenWhileItsGatewayRuns(t *testing.T) {
	t.Parallel()
	_, one, other := openReplicas(t)
	v := signIn(t, one, viewerToken)
	isOpen := func() bool { return strings.Contains(v.get("/").Body, ">open<") }
	other.Call("GET", "/down", "").WantProblem(502, "upstream_unreachable")
	rig.Until(t, "the other gateway's breaker is shown", isOpen)
	other.Stop(syscall.SIGKILL)
	rig.Until(t, "it has ended with that gateway", func() bool { return !isOpen() })
}

func TestAShortOpeningLeavesAMark(t *testing.T) {
	t.Parallel()
	tool := rig.NewTool(t, rig.JSON(503, `{}`))
	g := rig.Start(t, rig.Config{URL: tool.URL, Upstream: "retries: 0, breaker: {failures: 1, cooldown: 1ms}", Top: operators})
	v := signIn(t, g, viewerToken)
	v.get("/").breaker("api").lacks(openMark)
	g.Call("GET", "/stock", "").WantFresh(503)
	tool.Answer(rig.JSON(200, `{}`))
	rig.Until(t, "the breaker has closed", func() bool { return g.Call("GET", "/stock", "").Status == 200 })
	v.get("/").breaker("api").want(200, ">closed<", openMark)
}

func TestEveryCountAgreesWithItsList(t *testing.T) {
	t.Parallel()
	s := openShop(t, rig.Store{})
	v := signIn(t, s.Gateway, viewerToken)
	first := s.Call("POST", "/refunds", `1`).WantFresh(201)
	replay := s.Call("POST", "/refunds", `1`).WantReplayOf(first).CallID()
	s.lose(`1`) // it is answered outcome_unknown as its retry is, but it was sent
	retry := s.Call("POST", "/lost", `1`).WantProblem(409, "outcome_unknown").CallID()
	s.askToSend(`1`)
	s.Call("POST", "/wipe", `1`).WantProblem(403, "denied")
	s.tool.Answer(rig.JSON(http.StatusServiceUnavailable, `{}`))
	busy := s.Call("GET", "/down", "").WantFresh(503).CallID()

	overview := v.get("/").want(200, "Tool errors <b>1</b>")
	links := regexp.MustCompile(`<a (?:class="card[^"]*" )?href="[^"]+">([A-Z][a-z ]+) <b[^>]*>(\d+)</b>`).FindAllStringSubmatch(overview.Body, -1)
	rig.Equal(t, "the tiles and series with a link", len(links), 4+7)
	for _, link := range links {
		list := v.get(page{Reply: rig.Reply{Body: link[0]}, t: t}.find(`href="([^"]+)"`)).want(200)
		rig.Equal(t, "the rows of "+link[1], strconv.Itoa(strings.Count(list.Body, `class="lead"`)), link[2])
	}
	v.get(overview.find(`class="card duplicate" href="([^"]+)"`)).lists(replay, retry)

	v.search("decision:tool error").lists(busy).part(busy).want(200, "tool error", "503").lacks(">sent<")
	v.get("/calls/"+busy).want(200, "answered with an error").lacks("Nothing stood in its way", ">sent<")
}
