package proxy

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/store"
)

const (
	// pickUpTime is how long a gateway may take to claim a POST before it is taken for
	// dead, and receiptTime how much longer its word on that POST is waited for.
	pickUpTime  = 2 * time.Second
	receiptTime = 10 * time.Second
	// A claim outlives the time in which its POST can be taken.
	claimLifetime = 2 * signalLifetime
)

// handOver is a POST on its way to the gateway that holds its session, which treats
// it like any other: it authenticates, judges and audits it.
type handOver struct {
	ID     string    `json:"id"`
	Holder string    `json:"holder"`
	Time   time.Time `json:"time"`
	Host   string    `json:"host"`
	URI    string    `json:"uri"`
	Header rawHeader `json:"header"`
	Body   []byte    `json:"body"`
}

// rawHeader holds values as bytes, since they need not be UTF-8.
type rawHeader map[string][][]byte

func toRaw(h http.Header) rawHeader {
	raw := rawHeader{}
	for name, values := range h {
		for _, value := range values {
			raw[name] = append(raw[name], []byte(value))
		}
	}
	return raw
}

func (raw rawHeader) header() http.Header {
	h := http.Header{}
	for name, values := range raw {
		for _, value := range values {
			h[name] = append(h[name], string(value))
		}
	}
	return h
}

// receipt is the holder's answer to a handOver.
type receipt struct {
	ID     string    `json:"id"`
	Status int       `json:"status"`
	Header rawHeader `json:"header"`
	Body   []byte    `json:"body"`
}

// handOver has another gateway answer a POST in one of its sessions. If it reports
// false, no other gateway will, and the pipeline here finds the fitting refusal.
func (in *inbound) handOver(c *call.Call, signed string) bool {
	holder := in.otherHolder(signed)
	if holder == "" {
		return false
	}
	r, limit := in.r, in.Config.Requests.MaxBody
	body, err := io.ReadAll(io.LimitReader(r.Body, limit+1))
	in.r = r.WithContext(r.Context())
	in.r.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body), r.Body))
	if err != nil || int64(len(body)) > limit {
		return false
	}
	answer, err := in.deliver(r.Context(), handOver{
		ID: c.ID, Holder: holder, Time: in.store.Now(), Host: r.Host, URI: r.URL.RequestURI(), Header: toRaw(r.Header), Body: body,
	})
	switch {
	case err != nil:
		p := call.Refuse(call.Unavailable, "The gateway cannot tell whether this call reached its session. Connect again, and send the same call.")
		p.Outcome = call.Unknown
		httpio.Refuse(in.w, r, c, p)
	case answer == nil:
		return false
	default:
		maps.Copy(in.w.Header(), answer.Header.header())
		_ = http.NewResponseController(in.w).SetWriteDeadline(time.Now().Add(httpio.WriteTime))
		in.w.WriteHeader(answer.Status)
		_, _ = in.w.Write(answer.Body) // an agent that has left will retry
	}
	return true
}

// otherHolder returns the gateway that holds a session, if that is not this one and
// the request is from the session's caller.
func (in *inbound) otherHolder(signed string) string {
	if !in.store.Shared() || in.r.Method != http.MethodPost || strings.Contains(signed, "."+in.name+".") {
		return ""
	}
	x := in.exchange(httpio.NewCall(in.r, in.upstream, in.path), 0, nil)
	var problem *call.Problem
	if x.call.Caller, problem = in.Authenticator.Authenticate(in.r.Context(), x.call.Credential); problem != nil {
		return ""
	}
	if httpio.Admit(in.r, x.call, in.Config, in.upstream) != nil {
		return ""
	}
	if x.owner, x.transport = in.Actions.Caller(x.call), splitHeader(x.call.Header); x.openSigned(signed) != nil {
		return ""
	}
	return holderOf(x.session.id)
}

// deliver returns neither a receipt nor an error only if the POST will never be taken.
func (s *Server) deliver(ctx context.Context, h handOver) (*receipt, error) {
	receipts := make(chan receipt, 1)
	s.legacies.receipts.Store(h.ID, receipts)
	defer s.legacies.receipts.Delete(h.ID)
	if err := s.signal(ctx, signal{HandOver: &h}); err != nil {
		return nil, err
	}
	select {
	case r := <-receipts:
		return &r, nil
	case <-time.After(pickUpTime):
	}
	if withdrawn, err := s.claim(ctx, h); withdrawn || err != nil {
		return nil, err
	}
	select {
	case r := <-receipts:
		return &r, nil
	case <-time.After(receiptTime):
		return &receipt{Status: http.StatusAccepted}, nil
	}
}

// claim succeeds once for a POST: for the holder, which may read its signal twice, or
// for the gateway that has given up waiting.
func (s *Server) claim(ctx context.Context, h handOver) (bool, error) {
	result, err := store.Swap(ctx, s.store, store.Write{Key: "mcp/handover/" + h.ID, Token: store.NewToken(), Value: []byte{1}, TTL: claimLifetime})
	return result.Applied, err
}

// takeOver serves a POST that another gateway has handed over.
func (s *Server) takeOver(ctx context.Context, h handOver) {
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, h.URI, bytes.NewReader(h.Body))
	if err != nil {
		return
	}
	if claimed, _ := s.claim(ctx, h); !claimed || s.store.Now().Sub(h.Time) > signalLifetime {
		return
	}
	r.Host, r.RequestURI, r.Header = h.Host, h.URI, h.Header.header()
	w := &recorder{header: http.Header{}, status: http.StatusOK}
	s.Agents.ServeHTTP(w, r)
	// Without it, the POST is answered a little later.
	_ = s.signal(ctx, signal{Receipt: &receipt{ID: h.ID, Status: w.status, Header: toRaw(w.header), Body: w.Bytes()}})
}

func (s *Server) receive(r receipt) {
	if receipts, ok := s.legacies.receipts.LoadAndDelete(r.ID); ok {
		receipts.(chan receipt) <- r
	}
}

// recorder keeps the answer to a POST.
type recorder struct {
	bytes.Buffer
	header http.Header
	status int
}

func (r *recorder) Header() http.Header    { return r.header }
func (r *recorder) WriteHeader(status int) { r.status = status }
