package audit

import (
	"fmt"
	"math"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/store/jsonout"
)

const (
	// maxRecord is the largest size of an encoded record, so that Verify can read every line.
	maxRecord = 4 << 20
	// A record that is longer than maxRecord keeps this much of each part.
	clippedPayload = 64 << 10
	clippedText    = 4 << 10
	clippedActors  = 16
)

// lenient takes text from agents and tools as it comes. Bytes that are not UTF-8
// are written as U+FFFD.
var lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// Encode returns a record as one line of JSON. It cannot fail.
//
// The query, the headers, the args and the result must come from package redact, which returns
// only valid, compact JSON. They are copied without a second check. Anything else could put a bad
// line into the signed chain, where it can never be corrected.
func Encode(r Record) []byte {
	if !ordinaryCall(&r) || jsonout.UseLibrary.Load() {
		return encodeAndRepair(r)
	}
	if body := encodeCall(&r); len(body) <= maxRecord {
		return body
	}
	return encodeAndRepair(r)
}

// encodeAndRepair returns any record as one line of valid JSON, of at most maxRecord bytes.
// A record that does not encode as it is loses only the parts that are at fault.
func encodeAndRepair(r Record) []byte {
	if body, err := json.Marshal(&r, lenient); err == nil && len(body) <= maxRecord {
		return body
	}
	return mustMarshal(repaired(r))
}

// mustMarshal encodes a value whose type cannot fail to encode.
func mustMarshal[T any](value T) []byte {
	body, err := json.Marshal(&value, lenient)
	if err != nil {
		panic(fmt.Sprintf("audit: encoding %T: %v", value, err))
	}
	return body
}

// repaired returns a copy of a record that is sure to encode within maxRecord.
func repaired(r Record) Record {
	clipAll(&r.ID, (*string)(&r.Type))
	r.Time, r.Since = repairedTime(r.Time), repairedTime(r.Since)
	if r.Call != nil {
		r.Call = repairedCall(*r.Call)
	}
	if r.Operation != nil {
		o := *r.Operation
		clipAll(&o.Operator, &o.Command, &o.Target, &o.Reason, &o.Resolves, &o.Refused)
		o.ResolvedWith = repairedPayload(o.ResolvedWith)
		r.Operation = &o
	}
	return r
}

func repairedTime(t time.Time) time.Time {
	if year := t.UTC().Year(); year < 0 || year > 9999 {
		return time.Time{}
	}
	return t.UTC()
}

func repairedCall(c Call) *Call {
	clipAll(&c.CallID, &c.Issuer, &c.Agent, &c.User, &c.Run, &c.TokenID, &c.Model, &c.Upstream, &c.Tool,
		(*string)(&c.Effect), &c.Method, &c.Path, &c.Key, &c.AgentReason, &c.Decision, &c.Rule, &c.PolicyVersion, (*string)(&c.Outcome),
		&c.Would, &c.Fallback, &c.Guess, &c.When, &c.Action, &c.ActionKey, &c.Follows, &c.Approval, &c.Launch, &c.Resumed, &c.Live,
		&c.Delivery, (*string)(&c.Kind), (*string)(&c.Side), &c.About, &c.Detail, &c.Error)
	c.Act = append([]string(nil), c.Act[:min(len(c.Act), clippedActors)]...)
	for i := range c.Act {
		clipAll(&c.Act[i])
	}
	for _, payload := range []*jsontext.Value{&c.Query, &c.Headers, &c.Args, &c.Result} {
		*payload = repairedPayload(*payload)
	}
	if math.IsNaN(c.DurationMS) || math.IsInf(c.DurationMS, 0) {
		c.DurationMS = 0
	}
	return &c
}

// repairedPayload turns what is too long, or is not JSON, into a string.
func repairedPayload(v jsontext.Value) jsontext.Value {
	if len(v) == 0 {
		return nil
	}
	if len(v) <= clippedPayload {
		// The value is checked one level down, as in a record, because the library limits nesting.
		if _, err := json.Marshal([]jsontext.Value{v}, lenient); err == nil {
			return v
		}
	}
	return mustMarshal(clip(string(v), clippedPayload))
}

func clipAll(texts ...*string) {
	for _, text := range texts {
		*text = clip(*text, clippedText)
	}
}

func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return fmt.Sprintf("%s[cut from %d bytes]", text[:limit], len(text))
}
