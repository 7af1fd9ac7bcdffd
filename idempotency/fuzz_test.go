package idempotency

import (
	stdjson "encoding/json" // as an oracle that shares no code with the fingerprint
	"math/big"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/testutil/proptest"
)

// meaning is a call as the standard library reads it, less the fields named "x".
type meaning struct {
	Path  []string
	Query url.Values
	Args  any
}

var (
	ignoreX = config.Paths{Args: [][]string{{"x"}}, Query: []string{"x"}}
	// The oracle would work out all the digits of such a number.
	hugeExponent = regexp.MustCompile(`[eE][+-]?\d{4}`)
	sameNumber   = cmp.Comparer(func(a, b stdjson.Number) bool {
		x, _ := new(big.Rat).SetString(string(a))
		y, _ := new(big.Rat).SetString(string(b))
		return x.Cmp(y) == 0
	})
)

func meaningOf(target, args string) (m meaning, ok bool) {
	path, query, _ := strings.Cut(target, "?")
	for segment := range strings.SplitSeq(path, "/") {
		decoded, err := url.PathUnescape(segment)
		if err != nil {
			return m, false
		}
		m.Path = append(m.Path, decoded)
	}
	decoder := stdjson.NewDecoder(strings.NewReader(args))
	decoder.UseNumber()
	var err error
	m.Query, err = url.ParseQuery(query)
	if err != nil || !jsontext.Value(args).IsValid() || hugeExponent.MatchString(args) {
		return m, false
	}
	err = decoder.Decode(&m.Args)
	m.Query.Del("x")
	dropX(m.Args)
	return m, err == nil
}

func dropX(value any) {
	switch v := value.(type) {
	case map[string]any:
		delete(v, "x")
	case []any:
		for _, item := range v {
			dropX(item)
		}
	}
}

func (m meaning) respelled() (target, args string) {
	segments := make([]string, len(m.Path))
	for i, segment := range m.Path {
		segments[i] = url.PathEscape(segment)
	}
	text, _ := stdjson.MarshalIndent(m.Args, "", " ") // it was read from JSON
	return strings.Join(segments, "/") + "?x=other&" + m.Query.Encode(), string(text)
}

func checkFingerprints(t rapid.TB, targetA, argsA, targetB, argsB string) {
	of := func(target, args string) string {
		path, query, _ := strings.Cut(target, "?")
		return fingerprintOf(&call.Call{Path: path, Query: query, Body: call.Body{Args: []byte(args), Bytes: []byte(args)}}, ignoreX)
	}
	sumA, sumB := of(targetA, argsA), of(targetB, argsB)
	a, okA := meaningOf(targetA, argsA)
	b, okB := meaningOf(targetB, argsB)
	if okA && of(a.respelled()) != sumA {
		t.Fatalf("%q %s has another fingerprint when it is respelled", targetA, argsA)
	}
	if okA && okB && cmp.Equal(a, b, sameNumber) != (sumA == sumB) {
		t.Fatalf("%q %s and %q %s: equal fingerprints is %t", targetA, argsA, targetB, argsB, sumA == sumB)
	}
}

func TestFingerprintFollowsPathQueryAndIgnoredFields(t *testing.T) {
	piece := proptest.Joined(3, "a", "%61", "b", "x", "/", "%2F", "%25", "+", "%20", "=", "%3D", "&", "%26", "&a=1", "&b=2", "&x=3", "?")
	args := rapid.SampledFrom([]string{`{}`, `{"x":1}`, `{"a":{"x":1}}`, `{"a":{}}`, `[{"x":2}]`, `[{}]`})
	proptest.Check(t, func(t *rapid.T) {
		before, after := rapid.SampledFrom([]string{"/", "/p?", "/p?a=0&b="}).Draw(t, "before"), piece.Draw(t, "after")
		a, b, body := before+piece.Draw(t, "a")+after, before+piece.Draw(t, "b")+after, args.Draw(t, "args")
		checkFingerprints(t, a, body, b, body)
		checkFingerprints(t, a, body, a, args.Draw(t, "other args"))
	})
}

func FuzzFingerprint(f *testing.F) {
	f.Add("/a%2Fb?b=2&a=x+y", `{"a":1.0,"b":"\u0061","x":1}`, "/%61%2fb?a=x%20y&b=2&x=1", `{"b":"a", "a":10e-1}`)
	f.Add("/a?a=1&a=2", `[9007199254740993]`, "/a?a=1&a=2", `[9007199254740992]`)
	f.Add("/a/b?a=1&a=2", `[[1],{"x":-0}]`, "/a%2Fb?a=2&a=1", `[[1],{}]`)
	f.Fuzz(func(t *testing.T, targetA, argsA, targetB, argsB string) {
		checkFingerprints(t, targetA, argsA, targetB, argsB)
	})
}
