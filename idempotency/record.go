package idempotency

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
)

const (
	actionPrefix = "action/"
	// These indexes list the actions that are pending, and the unknown ones that operators see.
	pendingIndex = "pending"
	unknownIndex = "unknown"

	// recordFormat is the first byte of a stored action. After it come the length of the record's
	// JSON as a varint, that JSON, and the body of the tool's answer. All of it is sealed.
	recordFormat = 1
	// aliasFormat begins an alias, which is laid out in the same way. A gateway that knows no
	// aliases refuses it, and so sends nothing.
	aliasFormat = 2
	// queuedFormat begins a queued action, which a gateway that knows no queue would take for a done one.
	queuedFormat = 3
)

// record is an action, or an alias of one, as the store keeps it. Times and durations are in microseconds, and times
// are on the store's clock.
type record struct {
	// ID is the id of the action's first call.
	ID    string       `json:"id"`
	State call.Outcome `json:"state"`
	Basis basis        `json:"basis"`
	Began int64        `json:"began"`
	// Window is how long the result is remembered.
	Window int64 `json:"window"`

	// These are digests of the call, with which a later call is compared. See lookup.mismatch.
	Content string            `json:"content,omitempty"`
	Caller  string            `json:"caller,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	Others  []string          `json:"others,omitempty"`
	Split   map[string]string `json:"split,omitempty"`
	Request string            `json:"request,omitempty"`
	Session string            `json:"session,omitempty"`

	// Aliases and LikelyAliases are the action's other keys, by their link. Each write of the record
	// writes them too, with the same token, so they live exactly as long as it does.
	Aliases       []string `json:"aliases,omitempty"`
	LikelyAliases []string `json:"likely_aliases,omitempty"`
	// An alias has only ID and these two, and the Request of the retry that left it, if one did.
	// Target is the key of the action's record, and Likely is set if the alias's link is likely.
	Target string `json:"target,omitempty"`
	Likely bool   `json:"likely,omitzero"`

	// SentBy is the last call that may have reached the tool, where Call does not say so: after a
	// resend that was stopped before it was sent, and once the action is resolved. See sentBy.
	SentBy string `json:"sent_by,omitempty"`

	// Delivery, QueuedUntil and KeepFor are set for an action that the gateway sends for its agent, and are
	// as in a Delivery. QueuedUntil is zero once the delivery has given the action up. See queued.go.
	Delivery    string `json:"delivery,omitempty"`
	QueuedUntil int64  `json:"queued_until,omitzero"`
	KeepFor     int64  `json:"keep_for,omitzero"`
	// ShownOnce marks a refusal that is kept only until the agent has seen it.
	ShownOnce bool `json:"shown_once,omitzero"`

	// The next fields matter while the action is pending or unknown.

	// Sender is the gateway process, and Call the call, that holds or last held the claim.
	Sender string `json:"sender,omitempty"`
	Call   string `json:"call,omitempty"`
	// SendBy is the deadline of the last attempt. Until then its request may still be on its way,
	// even if the gateway has died.
	SendBy int64 `json:"send_by,omitzero"`
	// Doubt is set for a resend: an earlier call of the action may have run.
	Doubt bool `json:"doubt,omitzero"`
	// WasUnknown stays set once the action has been unknown, even if it is then resolved as not run.
	WasUnknown bool `json:"was_unknown,omitzero"`
	// Intent and Attached are as in Beginning.
	Intent   jsontext.Value `json:"intent,omitzero"`
	Attached jsontext.Value `json:"attached,omitzero"`
	// Reserved is set while the claim is only a reservation, so that nothing has been sent.
	Reserved bool `json:"reserved,omitzero"`
	// Accepted is set while the tool is doing the work after having answered. See accepted.go.
	Accepted bool `json:"accepted,omitzero"`
	// Observed is set if the action began in observe mode, where it blocks no retry.
	Observed bool `json:"observed,omitzero"`
	// KeyedAt is a digest of the URL and the header in which the upstream was given an idempotency
	// key, if it was. KeySeed is what that key was made from, if not from ID.
	KeyedAt string `json:"keyed_at,omitempty"`
	KeySeed string `json:"key_seed,omitempty"`
	// Diverted is set once the action goes to a fallback. It is never resent after that, because
	// the upstream and the fallback do not know each other's idempotency keys.
	Diverted bool `json:"diverted,omitzero"`
	// Harmless is set if nobody needs to find out whether the action ran, because it can simply be
	// sent again. Such an action is not listed for operators.
	Harmless bool `json:"harmless,omitzero"`
	// Answered is set if the agent got an answer from the tool that left the outcome unknown, such
	// as a 500.
	Answered bool `json:"answered,omitzero"`
	// Sets is the key of the mark for what the action overwrites, if anything. MarkTTL is how long
	// its marks last. See marks.
	Sets    string `json:"sets,omitempty"`
	MarkTTL int64  `json:"mark_ttl,omitzero"`

	// The next fields matter once the action is done, or has failed for good.

	// Status, Header and body are the tool's answer. Status is zero if that was not kept.
	Status int         `json:"status,omitzero"`
	Header http.Header `json:"header,omitempty"`
	// Recovered is set if verify or an operator gave that answer, in place of the tool's lost one.
	Recovered bool `json:"recovered,omitzero"`
	// Unseen is set if the agent hung up before it had the answer.
	Unseen bool `json:"unseen,omitzero"`
	// EndedBy holds keys of marks. If a later action leaves one of them, this one's window ends.
	EndedBy []string `json:"ended_by,omitempty"`
	// Delivered is set if the answer was streamed to the agent before it was stored. It is the time
	// when the agent had all of it.
	Delivered int64 `json:"delivered,omitzero"`
	// KeptUntil is set by Keep. Ended is then when the result was first stored, and stands in for
	// the time of the record's last write.
	KeptUntil int64 `json:"kept_until,omitzero"`
	Ended     int64 `json:"ended,omitzero"`
	body      []byte

	// These say where and when the record was stored. They are zero until it has been.
	key     string
	token   store.Token
	written time.Time
}

func (r *record) isAlias() bool { return r.Target != "" }

// addAlias leaves copies of r as they are.
func (r *record) addAlias(a alias) {
	if a.link == likely {
		r.LikelyAliases = append(slices.Clip(r.LikelyAliases), a.key)
	} else {
		r.Aliases = append(slices.Clip(r.Aliases), a.key)
	}
}

// aliasTTL is how long an alias lasts if it cannot follow r's own expiry. One that outlasts r leads nowhere.
func (r *record) aliasTTL(now time.Time) time.Duration { return r.lifetime(now) + longWindow }

func (r *record) response() *call.Response {
	if r.Status == 0 {
		return nil
	}
	return &call.Response{Status: r.Status, Header: r.Header, Body: r.body, Recovered: r.Recovered}
}

// sentBy returns the last call that may have reached the tool. It is empty for an action that
// ended without being resolved.
func (r *record) sentBy() string { return cmp.Or(r.SentBy, r.Call) }

// lacksResult reports whether the action is done, and has no answer for its retries.
func (r *record) lacksResult() bool { return r.State == call.Done && r.Status == 0 }

func (r *record) window() time.Duration { return time.Duration(r.Window) * time.Microsecond }

func (r *record) age(now time.Time) time.Duration { return now.Sub(time.UnixMicro(r.Began)) }

// lastSent returns the latest time at which an unknown action's request may have been on its way.
func (r *record) lastSent() time.Time { return time.UnixMicro(max(r.SendBy, r.written.UnixMicro())) }

// open reports whether the action still needs an outcome.
func (r *record) open() bool {
	return r.State == call.Pending || r.State == call.Unknown || r.State == queued
}

// decode returns nil for a record that does not exist.
func (rs *records) decode(key string, stored store.Record) (*record, error) {
	if !stored.Exists() {
		return nil, nil
	}
	plain, err := rs.keys.Unseal(key, stored.Value)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", key, err)
	}
	if len(plain) == 0 || plain[0] < recordFormat || plain[0] > queuedFormat {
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
	if r.Ended != 0 {
		r.written = time.UnixMicro(r.Ended)
	}
	return r, nil
}
