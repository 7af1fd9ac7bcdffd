package stdio

import (
	"crypto/rand"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// A server often asks for roots before its client has opened a stream. So up to maxWaiting
// requests wait for a stream, each for up to waitTime.
const (
	maxWaiting = 16
	waitTime   = 5 * time.Second
)

// serverRequests passes a process's own requests, such as for sampling or roots, to its clients.
// Its methods, but for clientID and restoreID, are called with the lock held.
type serverRequests struct {
	input *input
	// idPrefix is random, and begins the id under which a client sees each request. A late
	// response can therefore never reach the process that has replaced this one.
	idPrefix string

	mu *sync.Mutex // the supervisor's
	// waiting are the requests for which no stream was open.
	waiting []*protocol.Message
}

func newServerRequests(mu *sync.Mutex, in *input) *serverRequests {
	return &serverRequests{mu: mu, input: in, idPrefix: rand.Text()[:12] + "."}
}

// answerPing answers for the client, which need not be connected.
func (r *serverRequests) answerPing(m *protocol.Message) {
	r.input.writeAsync(protocol.Success(m.ID, jsontext.Value("{}")))
}

// deliver gives a request to the first of the streams that takes it. If none does, the request
// waits for a stream to open, and is refused if none opens in time.
func (r *serverRequests) deliver(m *protocol.Message, streams []*stream) {
	if offer(r.forClient(m), streams) {
		return
	}
	refusal := protocol.Failure(m.ID, protocol.InternalError, "No client that can answer this is listening.", nil)
	if len(r.waiting) >= maxWaiting {
		r.input.writeAsync(refusal)
		return
	}
	r.waiting = append(r.waiting, m)
	time.AfterFunc(waitTime, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if i := slices.Index(r.waiting, m); i >= 0 {
			r.waiting = slices.Delete(r.waiting, i, i+1)
			r.input.writeAsync(refusal)
		}
	})
}

// offerWaiting offers the waiting requests to a stream that has just opened.
func (r *serverRequests) offerWaiting(to *stream) {
	r.waiting = slices.DeleteFunc(r.waiting, func(m *protocol.Message) bool { return offer(r.forClient(m), []*stream{to}) })
}

func (r *serverRequests) forClient(m *protocol.Message) *protocol.Message {
	return m.With("id", r.clientID(m.ID))
}

// clientID returns the id under which clients see one of the process's requests.
func (r *serverRequests) clientID(id jsontext.Value) jsontext.Value {
	return protocol.Quote(r.idPrefix + string(id))
}

// restoreID returns a client's response with the id that the process chose, or nil if it does not
// answer a request of this process.
func (r *serverRequests) restoreID(m *protocol.Message) *protocol.Message {
	text, ours := strings.CutPrefix(protocol.Unquote(m.ID), r.idPrefix)
	if id := jsontext.Value(text); ours && id.IsValid() {
		return m.With("id", id)
	}
	return nil
}
