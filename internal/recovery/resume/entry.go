package resume

import (
	"bytes"
	"context"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// Kind says what sending a call again would do.
type Kind string

// The kinds of call. The values are stored.
const (
	// Looks is a read, a model call or a search. Sending it changes nothing.
	Looks Kind = "looks"
	// Changes is a write that may be repeated at will, such as a PUT or a shell command.
	Changes Kind = "changes"
	// Once is a write that goes by a key or an identity. Once it is done, no later launch sends it.
	Once Kind = "once"
	// Guarded is like Once, but is known only by its content, so that a new wording would pass for a new action.
	Guarded Kind = "guarded"
)

// Lasting reports whether a done write of the kind is replayed even to a launch that has gone live.
func (k Kind) Lasting() bool { return k == Once || k == Guarded }

// Request is what a call asks for, as keyed digests.
type Request struct {
	Kind Kind `json:"kind"`
	// Content is equal for calls that may be given each other's answers, so it covers their credentials.
	Content string `json:"content"`
	// IDs stands for the random ids that Content leaves out. An entry with the same ones is preferred.
	IDs string `json:"ids,omitempty"`
	// Name stands for a lasting write's key, identity or content, whatever its credentials.
	Name string `json:"name,omitempty"`
}

// Entry is one position among the calls with some content. Its answer is a record of its own.
type Entry struct {
	Request `json:",inline"`
	// ID is that of the call's action, so that a resend takes the place of the first attempt. It is the
	// call's own for a read, and for a call that repeats an answer which its launch has had already.
	ID string `json:"id"`
	// Call is the call that was sent.
	Call      string `json:"call"`
	Action    string `json:"action,omitempty"`
	ActionKey string `json:"action_key,omitempty"`
	// Approval is set, in place of the action, for a call that the gateway will send once that request is approved.
	Approval string `json:"approval,omitempty"`
	// Caller names exactly the credentials with which it was sent.
	Caller string `json:"caller,omitempty"`
	// Outcome is pending or unknown while the entry is open, and the action must be asked.
	Outcome call.Outcome `json:"outcome"`
	// Unseen is set if the agent left before it had the answer.
	Unseen bool `json:"unseen,omitzero"`
	// AskedWith is the Request.IDs with which the launch Seen asked, if that is not the launch that made the call.
	AskedWith string `json:"asked_with,omitempty"`
	// Shown is set for a guarded write.
	Shown *Shown `json:"shown,omitempty"`

	// Launch is the number of the launch that made the call, and Seen that of the last one that asked for it.
	Launch int64 `json:"launch"`
	Seen   int64 `json:"seen"`
	// Began and Ended are those of the call. Ended is zero while it runs, and if its gateway has died.
	// Asked is when the launch Seen asked.
	Began int64 `json:"began"`
	Ended int64 `json:"ended,omitzero"`
	Asked int64 `json:"asked"`

	token store.Token
}

// Shown is what a launch that has left the path is told of a write. Its texts are redacted.
type Shown struct {
	Upstream string `json:"upstream"`
	Tool     string `json:"tool,omitempty"`
	Method   string `json:"method"`
	Path     string `json:"path"`
	Args     string `json:"args,omitempty"`
	// Readers names those who may be told of its arguments and its result.
	Readers string `json:"readers"`
	// Judged is set if its answer had to pass the rules.
	Judged bool `json:"judged,omitzero"`
}

func (e *Entry) isOpen() bool { return e.Outcome == call.Pending || e.Outcome == call.Unknown }

// entryKey has at most 64 bytes for a call's id. Redis then stores the small indexes of entries compactly.
func (s scope) entryKey(id string) string { return s.key("at", id) }

func (s scope) answerKey(id string) string { return s.key("answer", id) }

// guardIndex lists the guarded writes by the last launch that asked for each.
func (s scope) guardIndex() string { return s.key("guard", "") }

// places returns an entry's places in indexes.
func (s scope) places(e *Entry) []store.Place {
	places := []store.Place{{Index: s.launchIndex(e.Launch), Score: e.Began}, {Index: s.key("content", e.Content), Score: e.Began}}
	if e.Name != "" {
		places = append(places, store.Place{Index: s.key("name", e.Name), Score: e.Began})
	}
	if e.Kind == Guarded {
		places = append(places, store.Place{Index: s.guardIndex(), Score: e.Seen})
	}
	return places
}

// putEntry returns the write that replaces the record from which e was read, or else creates it.
func (l *Launch) putEntry(e *Entry) store.Write {
	key := l.scope.entryKey(e.ID)
	w := put(key, keyring.SealValue(l.keys, key, e), l.scope.places(e)...)
	w.Blind, w.If = false, e.token
	return w
}

// removeEntry returns the write that deletes the record from which e was read.
func (s scope) removeEntry(e *Entry) store.Write {
	w := store.Write{Key: s.entryKey(e.ID), If: e.token}
	for _, place := range s.places(e) {
		w.Leave = append(w.Leave, place.Index)
	}
	return w
}

func (ls *Launches) decodeEntry(key string, stored store.Record) (*Entry, error) {
	e, err := keyring.UnsealValue[Entry](ls.keys, key, stored.Value)
	e.token = stored.Token
	return &e, err
}

// entries returns a page of an index that holds only entries.
func (ls *Launches) entries(ctx context.Context, index string, page store.Page) ([]*Entry, error) {
	members, err := ls.store.Range(ctx, index, page)
	entries := make([]*Entry, len(members))
	for i := 0; err == nil && i < len(members); i++ {
		entries[i], err = ls.decodeEntry(members[i].Key, members[i].Record)
	}
	return entries, err
}

// Answer is what came of a call.
type Answer struct {
	Outcome call.Outcome
	// Response is nil if the tool's answer was lost, or too large to keep.
	Response *call.Response
	// Repeat is the repeat token that came with it, if any.
	Repeat string
	// OfModel is set for Keep if the call asked a model. It is not stored.
	OfModel bool
}

// answerFields is the first line of a stored answer. The body follows it.
type answerFields struct {
	Outcome   call.Outcome `json:"outcome"`
	Status    int          `json:"status,omitzero"`
	Header    http.Header  `json:"header,omitempty"`
	Recovered bool         `json:"recovered,omitzero"`
	Repeat    string       `json:"repeat,omitempty"`
}

var lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

func (l *Launch) putAnswer(id string, a Answer) store.Write {
	fields, body := answerFields{Outcome: a.Outcome, Repeat: a.Repeat}, []byte(nil)
	if r := a.Response; r != nil {
		fields.Status, fields.Header, fields.Recovered, body = r.Status, r.Header, r.Recovered, r.Body
	}
	line, _ := json.Marshal(fields, lenient) // strings and numbers only
	key := l.scope.answerKey(id)
	sealed := l.keys.Seal(key, append(append(line, '\n'), body...))
	return put(key, sealed, l.queue(sealed)...)
}

// openAnswer returns nil for a record that does not exist. stored and known are as for follow.
func (l *Launch) openAnswer(ctx context.Context, id string, stored, known store.Record) (*Answer, error) {
	stored, err := l.follow(ctx, id, stored, known)
	if err != nil || !stored.Exists() {
		return nil, err
	}
	plain, err := l.keys.Unseal(l.scope.answerKey(id), stored.Value)
	if err != nil {
		return nil, err
	}
	var fields answerFields
	line, body, _ := bytes.Cut(plain, []byte("\n"))
	if err := json.Unmarshal(line, &fields, lenient); err != nil {
		return nil, err
	}
	a := &Answer{Outcome: fields.Outcome, Repeat: fields.Repeat}
	if fields.Status != 0 {
		a.Response = &call.Response{Status: fields.Status, Header: fields.Header, Body: body, Recovered: fields.Recovered}
	}
	return a, nil
}

// AnswerOf returns the answer that is kept with an entry, or nil.
func (l *Launch) AnswerOf(ctx context.Context, e *Entry) (*Answer, error) {
	stored, err := store.GetOne(ctx, l.store, l.scope.answerKey(e.ID))
	if err != nil {
		return nil, err
	}
	return l.openAnswer(ctx, e.ID, stored, store.Record{})
}
