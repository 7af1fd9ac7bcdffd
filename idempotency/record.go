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
	// Sets is the mark that it leaves if it runs, and MarkTTL how long marks last.
	Sets    string `json:"sets,omitempty"`
	MarkTTL int64  `json:"mark_ttl,omitzero"`

	// Once it is done, or failed for good:
	Status  int         `json:"status,omitzero"` // zero if no response was kept
	Header  http.Header `json:"header,omitempty"`
	Unseen  bool        `json:"unseen,omitzero"`    // the agent left before the answer
	EndedBy []string    `json:"ended_by,omitempty"` // marks that end its window
	body    []byte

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

// resendable reports whether s may be sent although r might have run.
func (r *record) resendable(s *subject, now time.Time) bool {
	safe := s.call.Effect == call.Idempotent || s.tool.KeyHeader != "" && r.Keyed
	return safe && !r.Diverted && r.age(now) < r.window()
}

func (r *record) age(now time.Time) time.Duration { return now.Sub(time.UnixMicro(r.Began)) }

// open reports whether the action still needs an outcome.
func (r *record) open() bool { return r.State == call.Pending || r.State == call.Unknown }

// put returns the write that replaces old, which may be nil, with r under key.
func (a *Actions) put(key string, old *record, r record) store.Write {
	w := remove(key, old)
	w.Token = store.NewToken()
	switch r.State {
	case call.Pending:
		w.Join = []store.Place{{Index: pendingIndex, Score: r.Began}}
	case call.Unknown:
		w.Join = []store.Place{{Index: unknownIndex, Score: r.Began}}
		if r.Basis == byCall || r.Observed {
			w.TTL = longWindow // it blocks nothing, so nobody has to resolve it
		}
	default:
		w.TTL = r.window()
		r.Sender, r.Call, r.SendBy, r.Doubt, r.Intent, r.Attached, r.Sets, r.MarkTTL = "", "", 0, false, nil, nil, "", 0
	}
	if old != nil && old.State == r.State {
		w.Leave = nil
	}
	w.Value = a.keys.Seal(key, r.encode())
	return w
}

// remove returns the write that deletes old.
func remove(key string, old *record) store.Write {
	w := store.Write{Key: key}
	if old == nil {
		return w
	}
	w.If = old.token
	switch old.State {
	case call.Pending:
		w.Leave = []string{pendingIndex}
	case call.Unknown:
		w.Leave = []string{unknownIndex}
	}
	return w
}

func (r *record) encode() []byte {
	// The intent is JSON already, and most of a pending record, so it is not read again.
	rest, intentName := *r, ""
	if rest.Intent = nil; len(r.Intent) > 0 {
		intentName = `,"intent":`
	}
	fields, err := json.Marshal(&rest, lenient)
	if err != nil {
		panic(fmt.Sprintf("idempotency: what is attached to %s is not JSON: %v", r.ID, err))
	}
	size := len(fields) + len(intentName) + len(r.Intent)
	out := append(make([]byte, 0, 1+binary.MaxVarintLen64+size+len(r.body)), recordFormat)
	out = append(binary.AppendUvarint(out, uint64(size)), fields[:len(fields)-1]...)
	out = append(append(append(out, intentName...), r.Intent...), '}')
	return append(out, r.body...)
}

var lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// decode returns nil for a record that does not exist.
func (a *Actions) decode(key string, stored store.Record) (*record, error) {
	if !stored.Exists() {
		return nil, nil
	}
	plain, err := a.keys.Unseal(key, stored.Value)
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
