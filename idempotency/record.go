package idempotency

import (
	"encoding/binary"
	"fmt"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
)

const (
	actionPrefix = "action/"
	pendingIndex = "pending"
	unknownIndex = "unknown"

	// A stored action is: format, the length of its JSON, its JSON, and the body
	// of its response, all sealed.
	recordFormat = 1
)

// record is an action as the store keeps it. Times are microseconds on the
// store's clock.
type record struct {
	ID     string       `json:"id"` // that of its first call
	State  call.Outcome `json:"state"`
	Basis  basis        `json:"basis"`
	Began  int64        `json:"began"`
	Window int64        `json:"window"`

	Content string            `json:"content,omitempty"`
	Caller  string            `json:"caller,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`

	// While it is pending or unknown:
	Sender   string         `json:"sender,omitempty"` // the gateway process
	Call     string         `json:"call,omitempty"`   // the call that holds or held the claim
	SendBy   int64          `json:"send_by,omitzero"` // until then its request may be on the way, even if it is dead
	Doubt    bool           `json:"doubt,omitzero"`   // an earlier call may have run
	Intent   jsontext.Value `json:"intent,omitzero"`
	Attached jsontext.Value `json:"attached,omitzero"`
	// Reserved is set until the call that holds the claim may have been sent.
	Reserved bool `json:"reserved,omitzero"`
	// Observed is set if it was begun in observe mode, where it blocks no retry.
	Observed bool `json:"observed,omitzero"`
	// Keyed is set if it went out with a key_header.
	Keyed bool `json:"keyed,omitzero"`
	// Diverted is set once it goes to a fallback, whose keys the upstream does not know.
	Diverted bool `json:"diverted,omitzero"`
	// Harmless is set when nobody needs to know if it ran, as it can be sent again.
	Harmless bool `json:"harmless,omitzero"`
	// Answered is set if the agent had the tool's own answer, which left the outcome unknown.
	Answered bool `json:"answered,omitzero"`
	// Sets is the mark that it leaves if it runs, and MarkTTL how long marks last.
	Sets    string `json:"sets,omitempty"`
	MarkTTL int64  `json:"mark_ttl,omitzero"`

	// Once it is done, or failed for good:
	Status  int         `json:"status,omitzero"` // zero if no response was kept
	Header  http.Header `json:"header,omitempty"`
	Unseen  bool        `json:"unseen,omitzero"`    // the agent left before the answer
	EndedBy []string    `json:"ended_by,omitempty"` // marks that end its window
	// Delivered is when the agent had all of a streamed answer, which is before it was stored.
	Delivered int64 `json:"delivered,omitzero"`
	body      []byte

	// Where and when it was stored; zero for a record that has not been.
	key     string
	token   store.Token
	written time.Time
}

func (r *record) response() *call.Response {
	if r.Status == 0 {
		return nil
	}
	return &call.Response{Status: r.Status, Header: r.Header, Body: r.body}
}

func (r *record) window() time.Duration { return time.Duration(r.Window) * time.Microsecond }

// resendable reports whether the call in l may be sent although r might have run. It may if the
// tool is idempotent, or if the upstream is given the same key as before.
func (r *record) resendable(l *lookup, now time.Time) bool {
	safe := l.call.Effect == call.Idempotent || l.tool.KeyHeader != "" && r.Keyed
	return safe && !r.Diverted && r.age(now) < r.window()
}

func (r *record) age(now time.Time) time.Duration { return now.Sub(time.UnixMicro(r.Began)) }

// lastSent is the latest that a request of an unknown action may have been on its way.
func (r *record) lastSent() time.Time { return time.UnixMicro(max(r.SendBy, r.written.UnixMicro())) }

// open reports whether the action still needs an outcome.
func (r *record) open() bool { return r.State == call.Pending || r.State == call.Unknown }

// decode returns nil for a record that does not exist.
func (rs *records) decode(key string, stored store.Record) (*record, error) {
	if !stored.Exists() {
		return nil, nil
	}
	plain, err := rs.keys.Unseal(key, stored.Value)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", key, err)
	}
	if len(plain) == 0 || plain[0] != recordFormat {
		return nil, fmt.Errorf("%s was stored by a newer toolgw", key)
	}
	size, n := binary.Uvarint(plain[1:])
	if n <= 0 || size > uint64(len(plain)-1-n) {
		return nil, fmt.Errorf("%s is damaged", key)
	}
	fields := plain[1+n:]
	r := &record{key: key, token: stored.Token, written: stored.Time, body: fields[size:]}
	if err := json.Unmarshal(fields[:size], r, jsontext.AllowDuplicateNames(true)); err != nil {
		return nil, fmt.Errorf("%s: %w", key, err)
	}
	return r, nil
}
