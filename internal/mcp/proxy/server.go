// Package proxy serves MCP to agents. It turns each JSON-RPC message into one call of the
// pipeline, and repeats none of the pipeline's rules.
//
// An exchange is the pipeline's target for one message, and takes it through these steps:
//
//  1. The parser reads the message into a request, without asking any server. On a merged
//     upstream, the merger then finds the member that has the tool.
//  2. The resolver adds what the server says about the tool, once the call has its place.
//  3. The upstreamClient sends the message, and a relay passes the server's events to the agent.
//  4. classify tells the pipeline what the server's reply proves.
//  5. A responder gives the pipeline's answer to the agent.
//
// An agent reaches a server in one of four ways. It has a session with the server, whose id the
// gateway signs. Or it is stateless, as MCP is from revision 2026-07-28 on. Or it uses the transport
// of 2024-11-05, which is in package sse. Or its session is detached: the gateway has answered
// initialize itself, and sends its requests over links, which are in package client.
package proxy

import (
	"context"
	"log/slog"
	"net/http"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/errgroup"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/mcp/client"
	"github.com/toolgw/toolgw/internal/mcp/pin"
	"github.com/toolgw/toolgw/internal/mcp/sse"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/pipeline/limit"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/jobs"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

const (
	// maxCached is the most entries in each of the server's caches.
	maxCached = 4096
	// maxHandOvers is the most POSTs from other replicas that are served at once.
	maxHandOvers = 1024
)

// newCache returns a cache of maxCached entries.
func newCache[V any]() *lru.Cache[string, V] {
	cache, _ := lru.New[string, V](maxCached) // fails only for a size below one
	return cache
}

// Server holds what one gateway knows of MCP between requests. It outlives a config.
type Server struct {
	// Agents is the gateway's handler, for the requests that other replicas hand over.
	// It must be set before Run.
	Agents http.Handler

	// name tells this gateway from other replicas.
	name string
	keys *keyring.Keyring
	log  *slog.Logger
	// lastSteps are the steps of the pipeline that served the last request, or nil.
	lastSteps atomic.Pointer[steps]

	// These are about servers.
	pins      *pin.Pins
	known     *knownServers
	catalogs  *catalogs
	toolNames *toolNameCache
	links     *client.Links

	// These are about running requests and their sessions.
	cancellations *cancellations
	progress      *progressWatchers
	rerouted      *reroutedResponses
	writes        *runningWrites
	sseSessions   *sse.Sessions
	tasks         *taskStore

	signals    signals
	handOvers  *sse.HandOvers
	background *background
	shutdowns  *shutdowns
}

// NewServer returns a server. Run and FollowTasks must be running while it is used.
func NewServer(s store.Store, keys *keyring.Keyring, pins *pin.Pins, log *slog.Logger) *Server {
	name, signals := call.NewID("gw"), signals{store: s, keys: keys}
	return &Server{
		name: name, keys: keys, log: log,

		pins:      pins,
		known:     newKnownServers(),
		catalogs:  newCatalogs(),
		toolNames: newToolNameCache(s, keys),
		links:     client.NewLinks(s, keys),

		cancellations: newCancellations(keys, signals, log),
		progress:      newProgressWatchers(signals),
		rerouted:      &reroutedResponses{signals: signals},
		writes:        newRunningWrites(s),
		sseSessions:   sse.NewSessions(name),
		tasks:         &taskStore{store: s, keys: keys, following: jobs.New[*task]("mcp-task", longestTaskLife, s, keys, log), gateway: name},

		signals:    signals,
		handOvers:  sse.NewHandOvers(s, signals),
		background: newBackground(),
		shutdowns:  &shutdowns{},
	}
}

// Serve answers a request for an MCP upstream. path is the part of the request's path below the mount.
func (s *Server) Serve(w http.ResponseWriter, r *http.Request, p *pipeline.Pipeline, upstream *config.Upstream, path string) {
	first := httpio.NewCall(r, upstream, path)
	w.Header().Set(httpio.CallIDHeader, first.ID)
	s.shutdowns.watch(r) // now, because an HTTP server calls no hook that is added during its shutdown
	steps := s.stepsFor(p)
	room := p.NewRoom(first)
	w = &httpio.Meter{ResponseWriter: w, Room: room}
	in := &inbound{room: room, w: w, r: r, upstream: upstream, path: path, limits: &p.Config.Requests}
	out := &outbound{w: w, r: r}
	if query := r.URL.Query(); query.Has(sse.Parameter) {
		s.serveSSEPost(steps, in, out, first, query.Get(sse.Parameter))
		return
	}
	defer room.Close()
	defer out.end()

	// The body is read only once the first call is authenticated. If it proves to be a batch,
	// its other messages follow one by one.
	newExchange(limit.WithRoom(r.Context(), room), steps, in, out, 0).run(first)
	for i := 1; i < len(in.body.messages) && r.Context().Err() == nil; i++ {
		next := httpio.NewCall(r, upstream, path)
		room.SetAside()
		room = p.NewRoom(next)
		defer room.Close() // a batch's responses stay in memory until the last has come
		newExchange(limit.WithRoom(r.Context(), room), steps, in, out, i).run(next)
	}
}

// Expect must be told of a config before any call uses it. Once the config is in force, retire
// must be called. It ends the notification streams of the servers that the config no longer names.
func (s *Server) Expect(cfg *config.Config) (retire func()) {
	named := s.known.add(cfg)
	return func() {
		s.lastSteps.Store(nil) // so that they do not keep the old config in memory
		if s.known.keepOnly(named) {
			s.toolNames.purge()
		}
	}
}

// Run acts on the signals of other replicas until ctx ends. It then ends the server's work in the
// background, and waits for that.
func (s *Server) Run(ctx context.Context) {
	defer s.background.close()
	var handedOver errgroup.Group
	handedOver.SetLimit(maxHandOvers)
	defer handedOver.Wait() //nolint:errcheck // none fails
	s.signals.follow(ctx, func(sig signal) {
		switch {
		case sig.Cancel != "":
			s.cancellations.cancel(sig.Cancel)
		case sig.Progress != nil:
			s.progress.deliver(*sig.Progress)
		case sig.Rerouted != nil:
			s.rerouted.deliver(*sig.Rerouted)
		case sig.Receipt != nil:
			s.handOvers.Receive(*sig.Receipt)
		case sig.HandOver != nil && sig.HandOver.Holder == s.name:
			// If there is no room for it, its sender withdraws it.
			handedOver.TryGo(func() error {
				s.handOvers.Serve(ctx, *sig.HandOver, s.Agents)
				return nil
			})
		}
	})
}
