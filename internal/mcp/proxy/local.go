package proxy

import (
	"context"
	"net/http"
	"slices"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/upstream"
)

var sessionVersions = []string{"2024-11-05", "2025-03-26", protocol.NoBatches, protocol.LastWithSessions}

var onlyTools = jsontext.Value(`{"tools":{}}`)

const metaServer = "io.modelcontextprotocol/serverInfo"

func localReply(status int, response *protocol.Message) *reply {
	r := &reply{status: status, header: http.Header{}, response: response}
	if response != nil {
		r.header.Set("Content-Type", "application/json")
	}
	return r
}

// answerLocally returns the reply to a message that no server is to get, or nil.
func (x *exchange) answerLocally(ctx context.Context) *reply {
	switch m := x.message; {
	case x.is(protocol.Cancelled) && x.cancelRequest(ctx):
		return localReply(http.StatusAccepted, nil)
	case !x.session.detached:
		return nil
	case m == nil && x.r.Method == http.MethodGet:
		return localReply(http.StatusMethodNotAllowed, nil)
	case m == nil:
		x.closeLinks(ctx)
		return localReply(http.StatusNoContent, nil)
	case !m.IsRequest():
		return localReply(http.StatusAccepted, nil)
	case m.Method == "ping":
		return localReply(http.StatusOK, protocol.Success(m.ID, jsontext.Value("{}")))
	case x.upstream.Merged():
		return x.answerMerged(ctx)
	default:
		return nil
	}
}

// detach answers initialize or server/discover for a merged upstream, or in the place
// of a server that is down. Many agents connect anew for each call, and would
// otherwise never reach a fallback.
func (x *exchange) detach(ctx context.Context) *reply {
	if x.is(protocol.Initialize) {
		x.session = session{id: call.NewID("session"), detached: true}
	}
	about := protocol.Object{{Name: "capabilities", Value: onlyTools}}
	if text := instructionsOf(x.offers(ctx, x.upstream.MCP.Members, false)); text != "" {
		about = about.With("instructions", protocol.Quote(text))
	}
	if x.is(protocol.Discover) {
		return x.discovered(about)
	}
	version := x.message.Params.Text("protocolVersion")
	if !slices.Contains(sessionVersions, version) {
		version = protocol.LastWithSessions
	}
	r := localReply(http.StatusOK, protocol.Success(x.message.ID, about.With("protocolVersion", protocol.Quote(version)).With("serverInfo", gatewayInfo).JSON()))
	r.header.Set(protocol.SessionHeader, x.session.id)
	return r
}

func (x *exchange) discovered(about protocol.Object) *reply {
	versions := []jsontext.Value{protocol.Quote(protocol.Stateless)}
	for _, version := range slices.Backward(sessionVersions) {
		versions = append(versions, protocol.Quote(version))
	}
	result := about.With("supportedVersions", protocol.List(versions...))
	return localReply(http.StatusOK, protocol.Success(x.message.ID, x.uncached(result.WithMeta(metaServer, gatewayInfo)).JSON()))
}

// uncached completes a result that a stateless client might otherwise keep or share.
func (x *exchange) uncached(result protocol.Object) protocol.Object {
	if !x.stateless() {
		return result
	}
	return x.complete(result).With("cacheScope", protocol.Quote("private")).With("ttlMs", jsontext.Value("0"))
}

// linked reports whether a message to the call's own upstream goes over a link. A
// stateless agent may have had server/discover answered by the gateway, so that its
// server could be of the other era.
func (x *exchange) linked(m *protocol.Message) bool {
	return x.session.detached || x.stateless() && x.upstream.HasFallback() && (m.Method == protocol.CallTool || m.Method == protocol.ListTools)
}

// linkName tells apart the links of a caller's session, by upstream.
func (x *exchange) linkName(upstreamName string) string {
	return upstreamName + " " + x.owner + " " + x.session.id
}

func (x *exchange) postDetached(ctx context.Context, p peer, m *protocol.Message, harmless bool, l listener) (*reply, bool, error) {
	// A process holds what the agent has done in its session, and lives as long as that.
	if p.bound = x.session.id != "" && p.endpoint.IsCommand(); p.bound {
		p.header = p.header.Clone()
		upstream.KeepProcess(p.header)
	}
	r, sent, err := x.postLinked(ctx, p, x.linkName(x.upstream.Name), m, harmless, l)
	if err == nil && x.call.Via != "" && (!p.bound || r.status != http.StatusNotFound) {
		contain(r, m)
	}
	return r, sent, err
}

func (x *exchange) postFallback(ctx context.Context, p peer, attempt pipeline.Attempt, harmless bool, l listener) (*reply, bool, error) {
	m := x.message
	if attempt.Tool != "" {
		m = m.With("params", m.Params.With("name", protocol.Quote(attempt.Tool)).JSON())
	}
	if attempt.Upstream != "" {
		dropCredentials(p.header)
	}
	r, sent, err := x.postLinked(ctx, p, x.upstream.Name+" fallback "+attempt.Upstream+" "+x.owner, m, harmless, l)
	if err == nil {
		contain(r, m)
	}
	return r, sent, err
}

// contain turns an HTTP refusal by a server that the agent did not dial into an error
// of the one request. The agent would take the status for the end of its own session,
// or for a demand to sign in.
func contain(r *reply, m *protocol.Message) {
	if r.status/100 != 4 {
		return
	}
	// An internal error is kept because it leaves the outcome unknown.
	answered := r.response != nil && r.response.Answers(m.ID)
	if !answered || r.response.Code() != protocol.InternalError && !turnsDown(r.response.Code()) {
		text := "The server answered " + http.StatusText(r.status) + "."
		if r.response != nil {
			text += " " + r.response.Error.Text("message")
		}
		r.response = protocol.Failure(m.ID, protocol.InvalidRequest, text, nil)
	}
	*r = *localReply(http.StatusOK, r.response)
}

// closeLinks ends the servers' sessions behind a detached one.
func (x *exchange) closeLinks(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, cancelTime)
	defer cancel()
	members := x.upstream.MCP.Members
	if members == nil {
		members = []config.Member{{Upstream: x.upstream}}
	}
	var closing sync.WaitGroup
	for _, member := range members {
		c := *x.call
		y := x.exchange(&c, 0, nil)
		y.session, y.owner = x.session, x.owner
		if x.upstream.Merged() && y.enter(member.Upstream, &c) != nil || x.Revocations.Check(ctx, &c) != nil {
			continue
		}
		closing.Go(func() {
			endpoint := x.Endpoints.For(y.upstream.URL)
			if grant, problem := endpoint.Authorize(ctx, &c); problem == nil {
				x.closeLink(ctx, y.peer(endpoint, grant), y.linkName(y.upstream.Name))
			}
		})
	}
	closing.Wait()
}
