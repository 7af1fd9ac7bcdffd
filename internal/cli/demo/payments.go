package demo

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
)

const (
	openingBalance = 10000
	maxRequest     = 64 << 10
)

// refund is what an agent asks for, and with an ID, an entry in the ledger.
type refund struct {
	ID     string `json:"id,omitempty"`
	Order  string `json:"order"`
	Amount int    `json:"amount"`
	Card   string `json:"card,omitempty"`
	Note   string `json:"note,omitempty"`

	cancelled bool
}

// payments is the sample API. It has one key for all its callers, and never
// deduplicates.
type payments struct {
	key string

	// down makes every request fail, and turnedAway counts the requests that did.
	down       atomic.Bool
	turnedAway atomic.Int64

	mu     sync.Mutex
	ledger []refund
	draft  refund
	log    bytes.Buffer
	// afterPayment, if it is set, runs once between the next payment and its answer.
	afterPayment func()
}

func (p *payments) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequest))
	p.logRequest(r, body)
	switch route := r.Method + " " + r.URL.Path; {
	case err != nil:
		http.Error(w, err.Error(), http.StatusBadRequest)
	case p.down.Load():
		p.turnedAway.Add(1)
		http.Error(w, "down", http.StatusServiceUnavailable)
	case r.Header.Get("Authorization") != "Bearer "+p.key:
		http.Error(w, "wrong key", http.StatusUnauthorized)
	case route == "POST /refunds":
		p.payRequest(w, body)
	case strings.HasPrefix(route, "DELETE /refunds/"):
		p.cancel(w, path.Base(route))
	case route == "GET /draft":
		reply(w, http.StatusOK, p.currentDraft())
	case route == "POST /draft/send":
		p.pay(w, p.currentDraft())
	case route == "GET /balance":
		_, total := p.tally(func(refund) bool { return true })
		reply(w, http.StatusOK, map[string]int{"balance": openingBalance - total})
	default:
		http.NotFound(w, r)
	}
}

func (p *payments) payRequest(w http.ResponseWriter, body []byte) {
	var entry refund
	if err := json.Unmarshal(body, &entry); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	p.pay(w, entry)
}

func (p *payments) cancel(w http.ResponseWriter, id string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.ledger, func(r refund) bool { return r.ID == id })
	if i < 0 {
		http.Error(w, "no such refund", http.StatusNotFound)
		return
	}
	p.ledger[i].cancelled = true
	w.WriteHeader(http.StatusNoContent)
}

func (p *payments) pay(w http.ResponseWriter, entry refund) {
	p.mu.Lock()
	entry.ID = fmt.Sprintf("re_%d", len(p.ledger)+1)
	p.ledger = append(p.ledger, entry)
	hook := p.afterPayment
	p.afterPayment = nil
	p.mu.Unlock()

	if hook != nil {
		hook()
	}
	reply(w, http.StatusCreated, entry)
}

func reply[T any](w http.ResponseWriter, status int, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.MarshalWrite(w, value) // the caller may have hung up
}

// setDraft replaces the API's one draft refund, as someone at its dashboard would.
func (p *payments) setDraft(draft refund) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.draft = draft
}

func (p *payments) currentDraft() refund {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.draft
}

// afterNextPayment runs hook once, between paying a refund and answering.
func (p *payments) afterNextPayment(hook func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.afterPayment = hook
}

// paid returns the number and the total of the refunds for some orders, such as "2 ($80)".
func (p *payments) paid(orders ...string) string {
	return refunds(p.tally(func(r refund) bool { return slices.Contains(orders, r.Order) }))
}

func refunds(count, total int) string { return fmt.Sprintf("%d ($%d)", count, total) }

func (p *payments) tally(counts func(refund) bool) (count, total int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, entry := range p.ledger {
		if !entry.cancelled && counts(entry) {
			count++
			total += entry.Amount
		}
	}
	return count, total
}

// logRequest keeps a request as it came, as a debug log does.
func (p *payments) logRequest(r *http.Request, body []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	fmt.Fprintf(&p.log, "%s %s %s %v %s\n", time.Now().Format(time.RFC3339), r.Method, r.URL, r.Header, body)
}

func (p *payments) requestLog() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.String()
}
