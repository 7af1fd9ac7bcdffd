package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/redact"
	"github.com/toolgw/toolgw/internal/store/keyring"
	"github.com/toolgw/toolgw/internal/store/memory"
	"github.com/toolgw/toolgw/internal/upstream"
)

// A step is how a scripted server answers one request. m is nil for a GET.
type step func(w http.ResponseWriter, r *http.Request, m *protocol.Message)

func respond(result string) step {
	return func(w http.ResponseWriter, _ *http.Request, m *protocol.Message) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set(protocol.SessionHeader, string(m.ID))
		_, _ = w.Write(protocol.Success(m.ID, []byte(result)).Raw)
	}
}

func status(code int) step {
	return func(w http.ResponseWriter, _ *http.Request, _ *protocol.Message) { w.WriteHeader(code) }
}

func redirect(to string) step {
	return func(w http.ResponseWriter, r *http.Request, _ *protocol.Message) {
		http.Redirect(w, r, to, http.StatusTemporaryRedirect)
	}
}

func stream(events string) step {
	return func(w http.ResponseWriter, _ *http.Request, _ *protocol.Message) {
		w.Header().Set("Content-Type", EventStream)
		_, _ = io.WriteString(w, events)
	}
}

func hang(_ http.ResponseWriter, r *http.Request, _ *protocol.Message) { <-r.Context().Done() }

var (
	// turnAway makes the endpoint return an error with the mark of upstream.NotSent, as a refused
	// connection would.
	turnAway = redirect("/elsewhere")
	openLink = []step{respond(`{"protocolVersion":"2025-11-25"}`), status(http.StatusAccepted)}
)

// scripted returns an in-process server that answers its requests with the steps in order, and goes
// on with the last. seen returns the methods of the messages that it got, or GET.
func scripted(t *testing.T, steps ...step) (_ Peer, seen func() []string) {
	t.Helper()
	cfg, err := config.Parse([]byte(`{auth: {}, upstreams: {s: {url: "http://server.example/mcp", protocol: mcp}}}`), "c.yaml", t.TempDir(), config.Overrides{})
	if err != nil {
		t.Fatal(err)
	}
	var mu sync.Mutex
	var methods []string
	server := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		m, _ := protocol.Parse(body)
		method := r.Method
		if m != nil {
			method = m.Method
		}
		mu.Lock()
		next := steps[min(len(methods), len(steps)-1)]
		methods = append(methods, method)
		mu.Unlock()
		next(w, r, m)
	})
	u := cfg.Upstreams[0]
	u.Handler = true
	endpoints := upstream.NewEndpoints(cfg, nil, server, upstream.Sealer{}, redact.New(redact.Options{}), slog.New(slog.DiscardHandler))
	t.Cleanup(endpoints.Close)
	return Peer{Endpoint: endpoints.For(u.URL), Header: http.Header{}, Limit: 1 << 20}, func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(methods)
	}
}

func newLinks(t *testing.T) *Links {
	t.Helper()
	s := memory.New()
	keys, err := keyring.Open(t.Context(), s, []secret.Text{secret.New(strings.Repeat("s", 32))})
	if err != nil {
		t.Fatal(err)
	}
	return NewLinks(s, keys)
}

var toolCall = Request{Message: protocol.Request([]byte("7"), protocol.CallTool, protocol.Object{{Name: "name", Value: protocol.Quote("pay")}})}

func TestNotSentSpeaksOfTheMessageAndNotOfTheLastRequest(t *testing.T) {
	for name, test := range map[string]struct {
		overLink bool
		steps    []step
		notSent  bool
		// calls is how many times the server gets the tools/call.
		calls int
	}{
		"the call is turned away":           {steps: []step{turnAway}, notSent: true, calls: 1},
		"the server hangs":                  {steps: []step{hang}, calls: 1},
		"the answer has no response":        {steps: []step{status(http.StatusAccepted)}, calls: 1},
		"each resumption is turned away":    {steps: []step{stream("id: 1\ndata:\n\n"), turnAway}, calls: 1},
		"the URL with a slash turns away":   {steps: []step{redirect("/mcp/"), turnAway}, notSent: true, calls: 2},
		"the URL with a slash hangs":        {steps: []step{redirect("/mcp/"), hang}, calls: 2},
		"a handshake hangs":                 {overLink: true, steps: []step{hang}, notSent: true},
		"a handshake's stream breaks":       {overLink: true, steps: []step{stream("")}, notSent: true},
		"no handshake is accepted":          {overLink: true, steps: []step{status(http.StatusInternalServerError)}, notSent: true},
		"the call hangs on a link":          {overLink: true, steps: slices.Concat(openLink, []step{hang}), calls: 1},
		"resuming on a link is turned away": {overLink: true, steps: slices.Concat(openLink, []step{stream("id: 1\ndata:\n\n"), turnAway}), calls: 1},
		"a forgotten link cannot be opened": {overLink: true, steps: slices.Concat(openLink, []step{status(http.StatusNotFound), hang}), notSent: true, calls: 1},
		"the resend on a new link hangs":    {overLink: true, steps: slices.Concat(openLink, []step{status(http.StatusNotFound)}, openLink, []step{hang}), calls: 2},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p, seen := scripted(t, test.steps...)
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				var err error
				if test.overLink {
					_, err = newLinks(t).Post(ctx, p, "link", toolCall)
				} else {
					_, err = p.Post(ctx, toolCall)
				}
				if err == nil || upstream.IsNotSent(err) != test.notSent {
					t.Errorf("got the error %v with not sent = %t, want not sent = %t", err, upstream.IsNotSent(err), test.notSent)
				}
				if calls := strings.Count(fmt.Sprint(seen()), protocol.CallTool); calls != test.calls {
					t.Errorf("the server got %v, want %d calls", seen(), test.calls)
				}
			})
		})
	}
}

func TestNothingIsSentOnceTheContextHasEnded(t *testing.T) {
	p, seen := scripted(t, respond("{}"))
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(ErrCancelled)
	if _, err := p.Post(ctx, toolCall); !upstream.IsNotSent(err) || !errors.Is(err, ErrCancelled) || len(seen()) > 0 {
		t.Errorf("got the error %v, and the server got %v", err, seen())
	}
}

func TestBrokenStreamIsResumedWithoutResendingTheCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var from string
		p, seen := scripted(t, stream("id: 41\ndata:\n\n"), status(http.StatusConflict), func(w http.ResponseWriter, r *http.Request, m *protocol.Message) {
			from = r.Header.Get(protocol.LastEventHeader)
			stream(`data: {"jsonrpc":"2.0","id":7,"result":{"paid":true}}`+"\n\n")(w, r, m)
		})
		r, err := p.Post(t.Context(), toolCall)
		if err != nil || !r.Result().Bool("paid") {
			t.Fatalf("got %+v, %v", r, err)
		}
		if want := []string{protocol.CallTool, "GET", "GET"}; from != "41" || !slices.Equal(seen(), want) {
			t.Errorf("resumed from %q with %v, want 41 and %v", from, seen(), want)
		}
	})
}

func TestWriteThatTimesOutIsSentAndItsLateAnswerIsRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		p, _ := scripted(t, func(w http.ResponseWriter, r *http.Request, m *protocol.Message) {
			stream(": working\n\n")(w, r, m)
			_ = http.NewResponseController(w).Flush()
			<-release
			_, _ = io.WriteString(w, `data: {"jsonrpc":"2.0","id":7,"result":{"paid":true}}`+"\n\n")
		})
		var late LateAnswer
		req := toolCall
		req.Listener = Listener{
			Sent: func() {}, Opened: func(*Reply) {}, Event: func(protocol.Event) {},
			Late:     func(_ error, answer LateAnswer) { late = answer },
			Rerouted: func() (<-chan *protocol.Message, func()) { return nil, func() {} },
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := p.Post(ctx, req)
		close(release)
		if err == nil || upstream.IsNotSent(err) || late == nil {
			t.Fatalf("got the error %v, and a late answer: %t", err, late != nil)
		}
		if r, err := late(t.Context()); err != nil || !r.Result().Bool("paid") {
			t.Errorf("the late answer is %+v, %v", r, err)
		}
	})
}

func TestLinkThatHoldsStateIsNotReplacedUnnoticed(t *testing.T) {
	p, seen := scripted(t, slices.Concat(openLink, []step{status(http.StatusNotFound)})...)
	r, err := newLinks(t).PostInSession(t.Context(), p, "link", toolCall)
	if err != nil || r.Status != http.StatusNotFound || len(seen()) != 3 {
		t.Errorf("got %+v, %v after %v", r, err, seen())
	}
}

func TestListTools(t *testing.T) {
	notSent := upstream.NotSent(errors.New("connection refused"))
	// list answers with the pages in order, and then fails.
	list := func(pages ...string) (string, error) {
		tools, err := ListTools(nil, 1<<10, func(m *protocol.Message) (*Reply, error) {
			if len(pages) == 0 {
				return nil, notSent
			}
			page := pages[0]
			pages = pages[1:]
			return NewReply(http.StatusOK, protocol.Success(m.ID, []byte(page))), nil
		})
		return string(protocol.List(tools...)), err
	}
	if tools, err := list(`{"tools":[1],"nextCursor":"a"}`, `{"tools":[1,2],"nextCursor":"a"}`); tools != "[1,2]" || err != nil {
		t.Errorf("pages in a circle: got %s, %v", tools, err)
	}
	if _, err := list(); !upstream.IsNotSent(err) {
		t.Errorf("the first page was not sent, but the error is %v", err)
	}
	if _, err := list(`{"tools":[1],"nextCursor":"a"}`); err == nil || upstream.IsNotSent(err) {
		t.Errorf("the first page was sent, but the error is %v with the mark of not sent", err)
	}
	if _, err := list(`{"tools":["` + strings.Repeat("x", 1<<10) + `"]}`); !errors.Is(err, protocol.ErrTooLarge) {
		t.Errorf("a list over the limit: got %v", err)
	}
}
