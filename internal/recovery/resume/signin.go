package resume

import (
	"context"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call/forwarded"
	"github.com/toolgw/toolgw/internal/store"
)

// A call that signs in is never replayed, because its token may have expired. So each launch has a token
// of its own, and would look like another caller. To prevent that, a token that came from a sign-in stands
// for that sign-in: whoever sends the same one again has shown the same credentials.

const (
	// shortestToken leaves out values such as "Bearer" and "1", which anyone could send.
	shortestToken = 8
	// maxTokens bounds the tokens of one request or answer.
	maxTokens = 16
)

// TokensIn returns the tokens that a request forwards in its headers and in its sealed cookies.
func TokensIn(h http.Header, cookies []string) []string {
	var tokens []string
	for _, cookie := range forwarded.Session(cookies) {
		tokens = appendToken(tokens, cookieValue(cookie))
	}
	for _, credential := range forwarded.In(h, false) {
		if value := credential.Value; credential.Header == "Cookie" {
			tokens = appendToken(tokens, cookieValue(value))
		} else {
			tokens = appendToken(tokens, value[strings.LastIndexByte(value, ' ')+1:])
		}
	}
	return tokens
}

// TokensGiven returns the tokens in a sign-in's answer: its cookies, and the strings in its JSON whose names say so.
func TokensGiven(h http.Header, body []byte) []string {
	var tokens []string
	for _, line := range h["Set-Cookie"] {
		cookie, _, _ := strings.Cut(line, ";")
		tokens = appendToken(tokens, cookieValue(cookie))
	}
	return appendNamed(tokens, body, 2)
}

// appendNamed looks into an object, and into those that are up to depth levels inside it.
func appendNamed(tokens []string, object jsontext.Value, depth int) []string {
	var members map[string]jsontext.Value
	_ = json.Unmarshal(object, &members, lenient) // any other answer has no names
	for name, value := range members {
		var text string
		switch name = strings.ToLower(name); {
		case value.Kind() == '{' && depth > 0:
			tokens = appendNamed(tokens, value, depth-1)
		case (strings.HasSuffix(name, "token") || name == "jwt") && json.Unmarshal(value, &text) == nil:
			tokens = appendToken(tokens, text)
		}
	}
	return tokens
}

func cookieValue(cookie string) string {
	_, value, _ := strings.Cut(cookie, "=")
	return strings.TrimSpace(value)
}

func appendToken(tokens []string, token string) []string {
	if len(token) < shortestToken || len(tokens) == maxTokens {
		return tokens
	}
	return append(tokens, token)
}

func (ls *Launches) tokenKey(caller Caller, token string) string {
	return "resume/token/" + ls.keys.Name("token of a launch", caller.Name, caller.Run, token)
}

// SignIns returns the name of the sign-in that gave each token to a caller in a run, or "" if none did.
func (ls *Launches) SignIns(ctx context.Context, caller Caller, tokens []string) ([]string, error) {
	if len(tokens) == 0 {
		return nil, nil
	}
	keys := make([]string, len(tokens))
	for i, token := range tokens {
		keys[i] = ls.tokenKey(caller, token)
	}
	stored, err := ls.store.Get(ctx, keys...)
	names := make([]string, len(tokens))
	for i := 0; err == nil && i < len(stored); i++ {
		if stored[i].Exists() {
			var name []byte
			name, err = ls.keys.Unseal(keys[i], stored[i].Value)
			names[i] = string(name)
		}
	}
	return names, err
}

// NoteSignIn returns the writes that make tokens stand for the sign-in with a name. Only digests of them are stored.
func (l *Launch) NoteSignIn(caller Caller, tokens []string, name string) []store.Write {
	var writes []store.Write
	for _, token := range tokens {
		key := l.tokenKey(caller, token)
		w := put(key, l.keys.Seal(key, []byte(name)), store.Place{Index: l.scope.launchIndex(l.head.Number)})
		w.Blind = false // a token that two sign-ins give keeps its first name
		writes = append(writes, w)
	}
	return writes
}
