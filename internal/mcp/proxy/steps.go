package proxy

import (
	"context"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// doer is a pipeline, of which the steps may use only Do.
type doer interface {
	Do(context.Context, *call.Call, pipeline.Target) call.Answer
}

// steps are the parts that handle messages under one config. None of them holds anything about
// one message: each is given a request, and returns what it has found.
type steps struct {
	breakerOpen   func(*config.Upstream) *call.Problem
	pipeline      doer
	keys          *keyring.Keyring
	parser        parser
	cancellations *cancellations
	tasks         *taskStore
	merger        merger
	resolver      resolver
	forwarder     forwarder
	closer        sessionCloser
	sse           sseSessions
}

// stepsFor returns the steps for a pipeline. They are built once and not for each request, since
// all requests use the same pipeline until the next reload.
func (s *Server) stepsFor(p *pipeline.Pipeline) *steps {
	if last := s.lastSteps.Load(); last != nil && last.pipeline == p {
		return last
	}
	built := s.newSteps(p)
	s.lastSteps.Store(built)
	return built
}

// newSteps gives each step the parts of the server and of the pipeline that it uses.
func (s *Server) newSteps(p *pipeline.Pipeline) *steps {
	parser := parser{config: p.Config, actions: p.Actions, keys: s.keys}
	upstreams := s.newUpstreamClient(p)
	filter := toolFilter{catalogs: s.catalogs, pins: s.pins, revocations: p.Revocations, rules: p.Config.Rules}
	sessions := sseSessions{
		sessions: s.sseSessions, writes: s.writes, shutdowns: s.shutdowns, keys: s.keys, log: s.log,
		authenticator: p.Authenticator, parser: parser,
	}
	return &steps{
		pipeline: p, breakerOpen: p.Breakers.PeekUpstream, keys: s.keys, parser: parser, cancellations: s.cancellations, tasks: s.tasks, sse: sessions,
		merger: merger{
			lister: memberLister{pipeline: p, parser: parser, client: upstreams, filter: filter, known: s.known},
			names:  s.toolNames, parser: parser, revocations: p.Revocations, redactor: p.Redactor, log: s.log,
		},
		resolver: resolver{catalogs: s.catalogs, pins: s.pins, endpoints: p.Endpoints, client: upstreams},
		forwarder: forwarder{
			client: upstreams, filter: filter, sse: sessions, keys: s.keys, eventIDs: parser.eventIDs(), tasks: s.newTaskWatcher(p),
			catalogs: s.catalogs, known: s.known, shutdowns: s.shutdowns,
			progress: s.progress, rerouted: s.rerouted, writes: s.writes, background: s.background,
		},
		closer: sessionCloser{
			client: upstreams, parser: parser, endpoints: p.Endpoints, revocations: p.Revocations,
			writes: s.writes, tasks: s.tasks, background: s.background,
		},
	}
}

func (s *Server) newTaskWatcher(p *pipeline.Pipeline) *taskWatcher {
	return &taskWatcher{
		taskStore: s.tasks, pipeline: p, config: p.Config, actions: p.Actions, revocations: p.Revocations, breakers: p.Breakers,
		endpoints: p.Endpoints, client: s.newUpstreamClient(p), sseSessions: s.sseSessions,
	}
}

func (s *Server) newUpstreamClient(p *pipeline.Pipeline) upstreamClient {
	return upstreamClient{links: s.links, maxBody: p.Config.Requests.MaxBody}
}
