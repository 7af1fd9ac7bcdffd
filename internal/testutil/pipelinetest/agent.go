package pipelinetest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/httptool"
	"github.com/toolgw/toolgw/internal/pipeline"
)

// Request is an agent's call.
type Request struct {
	// Target is a method and a path, as in "POST /refunds".
	Target string
	// Body is JSON, unless Header has a Content-Type.
	Body string
	// Agent is "bot" if it is empty.
	Agent, User, Run, Launch, Key, Repeat string
	Header                                http.Header
	// TokenTTL is how long the agent's token is valid. It is a day if it is zero.
	TokenTTL time.Duration
	// Token, if it is not empty, is sent in place of a token that is made for the agent.
	Token string
	// Parsed is given to the pipeline with its Tool filled in. A request with a Resolver takes its
	// place after it is parsed, as on MCP, and any other before, as on HTTP.
	Parsed pipeline.Parsed
	// WhileParsing, if it is not nil, is called when the pipeline has the request parsed.
	WhileParsing func()
}

// Reply is what an agent was told.
type Reply struct {
	call.Answer
	CallID string
	t      *testing.T
}

// target is a pipeline.Target that reads a request as the HTTP adapter does, and sends it to the fake tool.
type target struct {
	gateway     *Gateway
	call        *call.Call
	destination *config.Upstream
	parse       func() (pipeline.Parsed, *call.Problem)
}

func (x *target) Destination() *config.Upstream { return x.destination }

func (x *target) Parse(*call.Call) (pipeline.Parsed, *call.Problem) { return x.parse() }

func (x *target) Send(ctx context.Context, attempt pipeline.Attempt) call.Result {
	ctx, cancel := context.WithDeadline(ctx, attempt.Deadline)
	defer cancel()
	c := x.call
	return x.gateway.Tool.serve(ctx, Sent{
		Time: time.Now(), Target: strings.TrimSuffix(c.Method+" "+c.Path+"?"+c.Query, "?"), Body: string(c.Body.Bytes), Header: c.Header, Attempt: attempt,
	})
}

// Do makes a call, and waits for its answer.
func (g *Gateway) Do(r Request) Reply { return g.do(g.t.Context(), r) }

// Begin makes a call, and returns once it has gone as far as it can without time passing. answer
// waits for its answer.
func (g *Gateway) Begin(r Request) (answer func() Reply, hangUp func()) {
	ctx, cancel := context.WithCancel(g.t.Context())
	replies := make(chan Reply, 1)
	g.running.Go(func() { replies <- g.do(ctx, r) })
	synctest.Wait()
	return func() Reply { return <-replies }, cancel
}

// Together makes n calls at once.
func (g *Gateway) Together(n int, request func(i int) Request) []Reply {
	replies := make([]Reply, n)
	var calls sync.WaitGroup
	for i := range n {
		calls.Go(func() { replies[i] = g.Do(request(i)) })
	}
	calls.Wait()
	return replies
}

func (g *Gateway) do(ctx context.Context, r Request) Reply {
	ctx, end := context.WithCancel(ctx)
	defer end()
	p, request := g.Pipeline(), g.httpRequest(r)
	u, path := httpio.Route(p.Config, request)
	c := httpio.NewCall(request, u, path)
	x := &target{gateway: g, call: c, parse: func() (parsed pipeline.Parsed, problem *call.Problem) {
		if r.WhileParsing != nil {
			r.WhileParsing()
		}
		parsed = r.Parsed
		parsed.Tool, problem = httptool.Describe(request, c, p.Config, u, path)
		return parsed, problem
	}}
	if r.Parsed.Resolver == nil {
		x.destination = u
	}
	return Reply{Answer: p.Do(ctx, c, x), CallID: c.ID, t: g.t}
}

func (g *Gateway) httpRequest(r Request) *http.Request {
	token, _, err := authz.Mint(g.keys, authz.Grant{Agent: cmp.Or(r.Agent, "bot"), User: r.User, Run: r.Run, Launch: r.Launch, TTL: cmp.Or(r.TokenTTL, 24*time.Hour)})
	if err != nil {
		g.t.Error(err)
	}
	method, path, _ := strings.Cut(r.Target, " ")
	request := httptest.NewRequest(method, "http://localhost/api"+path, strings.NewReader(r.Body))
	maps.Copy(request.Header, r.Header)
	request.Header.Set("Toolgw-Token", cmp.Or(r.Token, token))
	if r.Body != "" && r.Header["Content-Type"] == nil {
		request.Header.Set("Content-Type", "application/json")
	}
	for name, value := range map[string]string{"Idempotency-Key": r.Key, httpio.RepeatHeader: r.Repeat} {
		if value != "" {
			request.Header.Set(name, value)
		}
	}
	return request
}

// Body returns the body of the response, or "" if there is none.
func (r Reply) Body() string {
	if r.Response == nil {
		return ""
	}
	return string(r.Response.Body)
}

func (r Reply) want(holds bool, what string) Reply {
	r.t.Helper()
	if !holds {
		r.t.Fatalf("want %s; got outcome %q, replayed %t, fallback %q, body %q, problem %+v", what, r.Outcome, r.Replayed, r.Fallback, r.Body(), r.Problem)
	}
	return r
}

// WantFresh fails the test unless the tool itself gave this answer, just now.
func (r Reply) WantFresh(status int) Reply {
	r.t.Helper()
	return r.want(r.Problem == nil && !r.Replayed && r.Fallback == "" && r.Response.Status == status, fmt.Sprint("the tool's own ", status))
}

// WantReplayOf fails the test unless this is a replay of an earlier answer.
func (r Reply) WantReplayOf(first Reply) Reply {
	r.t.Helper()
	return r.want(r.Problem == nil && r.Replayed && r.Body() == first.Body(), "a replay of "+first.Body())
}

// WantRecovered fails the test unless this is the replay of a result that verify or an operator gave.
func (r Reply) WantRecovered(body string) Reply {
	r.t.Helper()
	return r.want(r.Problem == nil && r.Recovered() && r.Outcome == call.Done && r.Response.Status == http.StatusOK && r.Body() == body, "the recovered result "+body)
}

// WantFallback fails the test unless a fallback of this kind gave the answer.
func (r Reply) WantFallback(kind call.FallbackKind) Reply {
	r.t.Helper()
	return r.want(r.Problem == nil && r.Fallback == kind, "an answer from the fallback "+string(kind))
}

// WantProblem fails the test unless the gateway answered with this problem and this outcome.
func (r Reply) WantProblem(code call.Code, outcome call.Outcome) Reply {
	r.t.Helper()
	return r.want(r.Problem != nil && r.Problem.Code == code && r.Outcome == outcome, fmt.Sprintf("the problem %s with the outcome %s", code, outcome))
}

// WantRefused is WantProblem for a call that did not run.
func (r Reply) WantRefused(code call.Code) Reply {
	r.t.Helper()
	return r.WantProblem(code, call.NotRun)
}

// WantUnknown is WantProblem for an action that may or may not have happened.
func (r Reply) WantUnknown() Reply {
	r.t.Helper()
	return r.WantProblem(call.OutcomeUnknown, call.Unknown)
}
