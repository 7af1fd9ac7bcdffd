// Package proxy adapts MCP to the pipeline. Each JSON-RPC message is one call,
// and no rule of the gateway is repeated here.
package proxy

import (
	"context"
	"log/slog"
	"net/http"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// maxCached bounds the catalogs, and the links, that a gateway holds in memory.
const maxCached = 4096

// Server is what one gateway knows of MCP between requests. It outlives a config.
type Server struct {
	// Agents is the gateway's handler, for the requests that other replicas hand over.
	// It must be set before Run.
	Agents http.Handler
	// name tells this gateway from other replicas.
	name     string
	legacies legacies

	store store.Store
	keys  *keyring.Keyring
	log   *slog.Logger

	catalogs *lru.Cache[string, *catalog]
	links    *lru.Cache[string, link]
	rosters  *lru.Cache[string, roster]
	fetching singleflight.Group
	// answered holds the call.Answer.OnLoss of the latest writes, by requestName.
	answered *lru.Cache[string, func(context.Context) error]

	audience   audience
	detours    detours
	writes     *writes
	background *background

	mu sync.Mutex
	// running holds the requests that can be cancelled, by requestName.
	// A careless agent may use one id twice at once.
	running map[string][]*exchange
	drains  map[*http.Server]context.Context
	// tenures are by serverOf.
	tenures map[string]*tenure
}

// NewServer returns a server. Run must be running while it is used.
func NewServer(s store.Store, k *keyring.Keyring, log *slog.Logger) *Server {
	catalogs, _ := lru.New[string, *catalog](maxCached) // fails only for a size below one
	links, _ := lru.New[string, link](maxCached)
	rosters, _ := lru.New[string, roster](maxCached)
	answered, _ := lru.New[string, func(context.Context) error](maxCached)
	return &Server{
		answered: answered,
		name:     call.NewID("gw"), store: s, keys: k, log: log, catalogs: catalogs, links: links, rosters: rosters,
		writes: &writes{store: s, bySession: map[string]*sessionWrites{}}, background: newBackground(),
		running: map[string][]*exchange{}, drains: map[*http.Server]context.Context{}, tenures: map[string]*tenure{},
	}
}

// Serve answers a request for an MCP upstream. path is the part of the request's
// path below the mount.
func (s *Server) Serve(w http.ResponseWriter, r *http.Request, p *pipeline.Pipeline, upstream *config.Upstream, path string) {
	first := httpio.NewCall(r, upstream, path)
	w.Header().Set(httpio.CallIDHeader, first.ID)
	in := &inbound{Server: s, Pipeline: p, w: w, r: r, upstream: upstream, path: path}
	s.draining(r) // now, since a server that is already shutting down tells nobody
	out := &outbound{w: w, r: r}
	if in.serveLegacy(first, out) {
		return
	}
	defer out.end()

	// The body is read only once the first call is authenticated. If it proves to be
	// a batch, its other messages follow one by one.
	in.exchange(first, 0, out).run(r.Context())
	for i := 1; i < len(in.messages) && r.Context().Err() == nil; i++ {
		in.exchange(httpio.NewCall(r, upstream, path), i, out).run(r.Context())
	}
}
