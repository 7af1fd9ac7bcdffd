package storm

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/test/rig"
)

// action is one write that an agent intends.
type action struct {
	name, agent, token, tool string
	mcp, keyed               bool
	calls                    atomic.Int32

	// Only the goroutine that performs the action uses these.
	random      *rand.Rand
	lastOutcome call.Outcome
}

// newAction returns the next action, for the given agent or for a random one if that is empty.
// Everything but the agent follows from the seed and the action's number.
func (s *storm) newAction(agent string) *action {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := len(s.actions) + 1
	r := rand.New(rand.NewPCG(s.seed, uint64(n)))
	a := &action{name: fmt.Sprintf("a%d", n), tool: "pay", mcp: r.IntN(3) == 0, keyed: r.IntN(2) == 0, random: r}
	if r.IntN(8) == 0 {
		a.tool = "refund"
	}
	a.agent = cmp.Or(agent, s.agents[r.IntN(len(s.agents))])
	a.token = rig.Token(a.agent)
	s.actions = append(s.actions, a)
	return a
}

// perform carries out an action as a badly behaved agent would. It may send the same call to
// two or three gateways at once, hang up early on any of them, and retry after a success.
func (s *storm) perform(ctx context.Context, a *action) error {
	twins, first := 1, a.random.IntN(len(s.gateways))
	if a.random.IntN(5) == 0 {
		twins = 2 + a.random.IntN(2)
	}
	var racing sync.WaitGroup
	outcomes := make([]call.Outcome, twins)
	for i := range twins {
		wait := lease / 2
		if a.random.IntN(10) == 0 {
			wait = time.Duration(a.random.Int64N(int64(longestWork)))
		}
		racing.Go(func() { outcomes[i] = s.call(ctx, a, s.gateways[(first+i)%len(s.gateways)], wait) })
	}
	racing.Wait()
	if outcomes[0] == call.Done && a.random.IntN(10) > 0 {
		return nil
	}
	return s.callUntilSettled(ctx, a)
}

// callUntilSettled calls random gateways until the outcome is done or unknown. It waits longer
// for each answer than for the one before.
func (s *storm) callUntilSettled(ctx context.Context, a *action) error {
	wait := lease
	return keepTrying(ctx, "action "+a.name, func(ctx context.Context) error {
		a.lastOutcome = s.call(ctx, a, s.gateways[a.random.IntN(len(s.gateways))], wait)
		if a.lastOutcome == call.Done || a.lastOutcome == call.Unknown {
			return nil
		}
		wait += lease / 2
		return fmt.Errorf("its outcome is %q", a.lastOutcome)
	})
}

// call makes one call, unless the gateway is down, and hangs up after wait.
func (s *storm) call(ctx context.Context, a *action, g *gateway, wait time.Duration) call.Outcome {
	at := g.urls.Load()
	if at == nil {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	e := event{
		Type: called, Begin: s.history.now(), Action: a.name, Agent: a.agent, Gateway: g.name, Kind: a.kind(),
		Call: fmt.Sprintf("%s.%d@%s", a.name, a.calls.Add(1), g.name),
	}
	if err := s.exchange(ctx, a, at.agents, &e); err != nil {
		e.Error = err.Error()
	}
	s.history.add(e)
	return e.Outcome
}

func (a *action) kind() string {
	return fmt.Sprintf("%s mcp=%t keyed=%t", a.tool, a.mcp, a.keyed)
}

var receiptText = regexp.MustCompile(`receipt_\d+`)

func (s *storm) exchange(ctx context.Context, a *action, url string, e *event) error {
	request, err := a.request(ctx, url, e.Call)
	if err != nil {
		return err
	}
	response, err := s.transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	e.CallID, e.Receipt = response.Header.Get(httpio.CallIDHeader), string(receiptText.Find(body))
	switch {
	case httpio.MediaType(response.Header) == "application/problem+json":
		var problem httpio.ProblemBody
		err = json.Unmarshal(body, &problem)
		e.Outcome, e.Code = problem.Outcome, problem.Code
	case a.mcp:
		err = readResult(body, e)
	case response.StatusCode == http.StatusOK:
		e.Outcome, e.Replayed = call.Done, response.Header.Get(httpio.ReplayedHeader) == "true"
	default:
		e.Outcome, err = call.Failed, fmt.Errorf("%s: %.200s", response.Status, body)
	}
	return err
}

// request builds the HTTP request of one call. Its body cannot be rewound, so net/http never
// resends it without the history knowing.
func (a *action) request(ctx context.Context, url, name string) (*http.Request, error) {
	header := http.Header{"Content-Type": {"application/json"}, "Authorization": {"Bearer " + a.token}}
	header.Set(callHeader, name)
	path, body := "/http/"+a.tool, fmt.Sprintf(`{"action":%q}`, a.name)
	if a.mcp {
		meta := fmt.Sprintf(`%q:%q,%q:{}`, protocol.MetaVersion, protocol.Stateless, protocol.MetaCapabilities)
		if a.keyed {
			meta += fmt.Sprintf(`,"toolgw/idempotency-key":%q`, a.name)
		}
		path, body = "/mcp", fmt.Sprintf(`{"jsonrpc":"2.0","id":%q,"method":"tools/call","params":{"name":%q,"arguments":%s,"_meta":{%s}}}`, name, a.tool, body, meta)
		header.Set("Accept", "application/json, text/event-stream")
		header.Set(protocol.VersionHeader, protocol.Stateless)
		header.Set(protocol.MethodHeader, protocol.CallTool)
		header.Set(protocol.NameHeader, a.tool)
	} else if a.keyed {
		header.Set("Idempotency-Key", a.name)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url+path, strings.NewReader(body))
	if err == nil {
		request.Header, request.GetBody = header, nil
	}
	return request, err
}

// readResult reads the answer to a tools/call, which is JSON or one event of a stream.
func readResult(body []byte, e *event) error {
	type meta struct {
		Problem  httpio.ProblemBody `json:"toolgw/problem"`
		Replayed bool               `json:"toolgw/replayed"`
	}
	var message struct {
		Result *struct {
			IsError bool `json:"isError"`
			Meta    meta `json:"_meta"`
		} `json:"result"`
		Error struct {
			Data meta `json:"data"`
		} `json:"error"`
	}
	if _, data, ok := bytes.Cut(body, []byte("data: {")); ok {
		body = append([]byte("{"), data...)
	}
	if err := json.Unmarshal(body, &message); err != nil {
		return fmt.Errorf("%w in %.200s", err, body)
	}
	problem := message.Error.Data.Problem
	if result := message.Result; result != nil && !result.IsError {
		e.Outcome, e.Replayed = call.Done, result.Meta.Replayed
		return nil
	} else if result != nil {
		problem = result.Meta.Problem
	}
	e.Outcome, e.Code = cmp.Or(problem.Outcome, call.Failed), problem.Code
	return nil
}
