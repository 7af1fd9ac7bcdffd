// Package console serves the operators' web pages. It is a client of the admin API, which
// it calls in process as the operator who is signed in. That API checks permissions
// and writes the audit log, so the console does neither.
package console

import (
	"embed"
	"log/slog"
	"net/http"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/internal/ops/traffic"
	"github.com/toolgw/toolgw/internal/redact"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

const (
	maxForm = 64 << 10

	contentPolicy = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

//go:embed static templates
var files embed.FS

// Options are the parts of a gateway that the console uses.
type Options struct {
	// API and Operators are what admin.New returns.
	API       http.Handler
	Operators *admin.Operators
	// Keys seals the cookies, and Store remembers the sessions that were signed out.
	Keys  *keyring.Keyring
	Store store.Store
	// Redactor masks secrets in the errors that pages show.
	Redactor *redact.Redactor
	// Traffic and Upstreams are for the overview, whose counts the API does not serve.
	Traffic   *traffic.Counter
	Upstreams []*config.Upstream
	Log       *slog.Logger
}

type console struct {
	api       http.Handler
	operators *admin.Operators
	keys      *keyring.Keyring
	store     store.Store
	redactor  *redact.Redactor
	traffic   *traffic.Counter
	upstreams []*config.Upstream
	log       *slog.Logger
	pages     *http.ServeMux
}

// Handler returns everything that the admin listener serves: the API and the console's pages.
func Handler(o Options) http.Handler {
	c := &console{
		api: o.API, operators: o.Operators, keys: o.Keys, store: o.Store, redactor: o.Redactor,
		traffic: o.Traffic, upstreams: o.Upstreams, log: o.Log, pages: http.NewServeMux(),
	}
	for pattern, page := range map[string]func(*visit) error{
		"GET /{$}":            overview,
		"GET /calls":          listCalls,
		"GET /calls/{id}":     showCall,
		"GET /calls/{id}/run": openRunOfCall,
		"GET /policies/{id}":  showPolicy,
		"GET /runs":           listRuns,
		"GET /run":            showRun,
		"GET /case-file":      downloadCaseFile,
		"GET /rollback":       planRollback,
		"GET /approvals":      listApprovals,
		"GET /approvals/{id}": showApproval,
		"GET /queued":         listDeliveries,
		"GET /unknown":        listUnknown,
		"GET /doubtful":       listDoubtful,
		"GET /revocations":    listRevocations,
		"GET /frame":          showFrame,

		"POST /approvals/{id}/approve": decide("approve"),
		"POST /approvals/{id}/deny":    decide("deny"),
		"POST /calls/{id}/cancel":      cancelDelivery,
		"POST /resolve":                resolve,
		"POST /rollback":               rollback,
		"POST /revoke":                 revoke,
		"POST /restore":                restore,
		"POST /sign-out":               signOut,

		"/": func(*visit) error { return refusef(http.StatusNotFound, "there is no such page") },
	} {
		c.pages.Handle(pattern, c.signedIn(page))
	}
	c.routeSignIn()
	for _, name := range []string{"console.css", "live.js", "resolve.js", "rollback.js", "icon.svg"} {
		c.pages.HandleFunc("GET /static/"+name, func(w http.ResponseWriter, r *http.Request) {
			http.ServeFileFS(w, r, files, "static/"+name)
		})
	}
	return c
}

func (c *console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	first, _, _ := strings.Cut(strings.TrimLeft(r.URL.Path, "/"), "/")
	if slices.Contains([]string{"v1", "healthz", "readyz", "metrics"}, first) {
		c.api.ServeHTTP(w, r)
		return
	}
	header := w.Header()
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	// The stricter no-referrer makes browsers send forms with "Origin: null", which the next
	// check would refuse.
	header.Set("Referrer-Policy", "same-origin")
	if new(http.CrossOriginProtection).Check(r) != nil {
		c.visit(w, r).fail(refusef(http.StatusForbidden, "nothing was changed, because the form came from another site"))
		return
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxForm)
	c.pages.ServeHTTP(w, r)
}
