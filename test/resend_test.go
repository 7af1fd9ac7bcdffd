package test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/toolgw/toolgw/test/rig"
)

func TestUnlistedCallThatActsIsNeverResent(t *testing.T) {
	t.Parallel()
	tool, standby := rig.NewTool(t, rig.Created), rig.NewTool(t, rig.Created)
	g := rig.Start(t, rig.Config{Upstream: "url: " + tool.URL + ", breaker: {failures: 0}, retries: 1, unlisted: allow, " +
		"tools: {quota: {match: GET /send/quota}}, fallback: [{url: " + standby.URL + "}, {static: {body: sent}}]"})
	for _, c := range []struct {
		method, path, body string
		resent             bool
	}{
		{"GET", "/sendMessage", "", false},
		{"GET", "/index?action=pay", "", false},
		{"PUT", "/blob?comp=appendblock", "line", false},
		{"PUT", "/blob?comp=appendblock", strings.Repeat("x", 64<<10), false}, // too large for the gateway's own pool
		{"GET", "/messages", "", true},
		{"GET", "/send/quota", "", true},
	} {
		for _, failure := range []rig.Handler{rig.Drop, rig.JSON(http.StatusServiceUnavailable, "{}")} {
			tool.Answer(rig.Created)
			// A new agent each time, so that no call is the retry of the one before.
			agent := rig.As(fmt.Sprint("bot", len(tool.Requests())))
			g.Call("POST", "/notes", c.body, agent).WantFresh(http.StatusCreated) // leaves a connection to be reused
			tool.Answer(failure)
			before := len(tool.Requests()) + len(standby.Requests())
			reply := g.Call(c.method, c.path, c.body, agent)
			sent := len(tool.Requests()) + len(standby.Requests()) - before
			if sent > 1 != c.resent || !c.resent && (reply.Status < 500 || strings.Contains(reply.Body, "is safe")) {
				t.Errorf("%s %s was sent %d times, and got %d %s", c.method, c.path, sent, reply.Status, reply.Body)
			}
		}
	}
}
