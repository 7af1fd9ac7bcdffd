package storm

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
)

type eventType string

const (
	// called is one call of an agent, and what it got.
	called eventType = "call"
	// effected is an entry in the tool's ledger.
	effected eventType = "effect"
	faulted  eventType = "fault"
	// revoked is the time from when the revoke command returned until the first restore
	// command was sent.
	revoked eventType = "revoked"
	// audited is an audit record which says that a call was sent, or was about to be.
	audited eventType = "audit"
	// approved is the decision on a request whose call the gateway sends, from when the operator first tried.
	approved eventType = "approved"
	// drained is when the deliveries were over, before the last retries. undelivered is an action that was unknown
	// then, or a delivery that still waited.
	drained     eventType = "drained"
	undelivered eventType = "undelivered"
	// listed is an action that is unknown or pending once the storm is over.
	listed eventType = "listed"
	// verified is the run of `toolgw audit verify`.
	verified eventType = "verify"
	// held is how often a hold is taken once the storm is over.
	held eventType = "held"
	// gauged is a gateway's answer to whether the store has lost data. The storm loses none.
	gauged eventType = "gauge"
	// away is a time in which PostgreSQL was down, and moved is the wait for the history to leave Redis.
	away  eventType = "away"
	moved eventType = "moved"
	// exported is a record in the export of the audit log, and searched is a search for the name of an action.
	exported eventType = "exported"
	searched eventType = "search"
)

// hold is something that a call takes before it is sent, and gives back if it is not sent.
type hold struct {
	Kind holdKind `json:"kind"`
	// Of names a limit's counter, or else an action.
	Of string `json:"of"`
}

type holdKind string

const (
	charge   holdKind = "charge"
	lock     holdKind = "lock"
	approval holdKind = "approval"
)

// event is one line of a history. Its times are microseconds on one monotonic clock.
type event struct {
	Type  eventType `json:"type"`
	Begin int64     `json:"begin,omitzero"`
	End   int64     `json:"end"`

	// Action and Call are the storm's own names, and CallID is the gateway's.
	Action   string `json:"action,omitempty"`
	Call     string `json:"call,omitempty"`
	CallID   string `json:"call_id,omitempty"`
	Agent    string `json:"agent,omitempty"`
	Gateway  string `json:"gateway,omitempty"`
	Upstream string `json:"upstream,omitempty"`
	Kind     string `json:"kind,omitempty"`
	Fault    string `json:"fault,omitempty"`
	Launch   string `json:"launch,omitempty"`
	Note     string `json:"note,omitempty"`
	// After names the action that comes before this call's in its run.
	After string `json:"after,omitempty"`

	// Record is the type and the id of an audit record, which has the number Seq in its Chain. Object is among its arguments.
	Record string `json:"record,omitempty"`
	Chain  string `json:"chain,omitempty"`
	Seq    int    `json:"seq,omitzero"`
	Object string `json:"object,omitempty"`
	// Found has the ids of the calls that a search has listed.
	Found []string `json:"found,omitempty"`

	Needs []hold `json:"needs,omitempty"`
	Hold  hold   `json:"hold,omitzero"`
	Count int    `json:"count,omitzero"`

	// Outcome is empty for a call that got no answer. Code is set if the answer was a problem
	// from the gateway.
	Outcome    call.Outcome `json:"outcome,omitempty"`
	Code       call.Code    `json:"code,omitempty"`
	Replayed   bool         `json:"replayed,omitzero"`
	ApprovalID string       `json:"approval_id,omitempty"`
	DeliveryID string       `json:"delivery_id,omitempty"`
	// detail is the problem's text. It is not saved.
	detail string
	// Receipt is what the tool answers. It differs for every effect.
	Receipt string `json:"receipt,omitempty"`
	Error   string `json:"error,omitempty"`
}

// history writes events as JSON lines. It is safe for concurrent use.
type history struct {
	began time.Time

	mu   sync.Mutex
	file *os.File
	out  *bufio.Writer
	err  error
}

func newHistory(path string) (*history, error) {
	file, err := os.Create(path)
	return &history{began: time.Now(), file: file, out: bufio.NewWriter(file)}, err
}

func (h *history) now() int64 { return time.Since(h.began).Microseconds() }

// add records an event that ends now.
func (h *history) add(e event) {
	e.End = h.now()
	line, err := json.Marshal(e, jsontext.AllowInvalidUTF8(true))
	h.mu.Lock()
	defer h.mu.Unlock()
	_, failed := h.out.Write(append(line, '\n'))
	h.err = cmp.Or(h.err, err, failed)
}

func (h *history) close() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return errors.Join(h.err, h.out.Flush(), h.file.Close())
}

// read returns the events so far, from the file.
func (h *history) read() ([]event, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := errors.Join(h.err, h.out.Flush()); err != nil {
		return nil, err
	}
	file, err := os.Open(h.file.Name())
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var events []event
	err = eachLine(file, func(e event) { events = append(events, e) })
	return events, err
}

// eachLine decodes JSON lines.
func eachLine[T any](from io.Reader, take func(T)) error {
	for decoder := jsontext.NewDecoder(from); ; {
		var line T
		if err := json.UnmarshalDecode(decoder, &line); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		take(line)
	}
}
