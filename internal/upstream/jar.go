package upstream

import (
	"encoding/base64"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/call/forwarded"
	"github.com/toolgw/toolgw/internal/redact"
)

// A sealed value holds one of these bytes, and then the upstream's own value.
const (
	readable = 'r'
	httpOnly = 'h'
)

// csrfName matches the cookies and headers that carry a token against cross-site request forgery.
var csrfName = regexp.MustCompile(`(?i)[cx]srf|forgery|verification-?token`)

// isCSRFCookie reports whether a cookie is such a token. It signs nobody in, and clients copy it
// into headers and forms, so it is not sealed.
func isCSRFCookie(name string) bool {
	return csrfName.MatchString(name) && !strings.Contains(strings.ToLower(name), "sess")
}

// jar opens the cookies of one request, and seals those of its answer.
type jar struct {
	policy *cookiePolicy
	callCookies
	mcp bool
	// secrets are what the answer must not show of the cookies that have passed.
	secrets []string
	// opened has the sealed value of each cookie that the request had, by its kind, name and value.
	opened map[string]string
}

func (j *jar) place(name string) string {
	return "cookie\x00" + j.policy.realm + "\x00" + j.caller + "\x00" + name
}

// open puts the caller's cookies into a request's headers, as the upstream set them. It returns the
// name of a cookie that it has dropped, if any. Those are the cookies that were sealed for
// another caller, upstream or name.
//
// A cookie that the headers have already replaces the caller's of that name. It is either the agent's
// own, or was set while the call ran.
func (j *jar) open(h http.Header) (dropped string) {
	pairs := slices.Collect(forwarded.Cookies(h["Cookie"]))
	newer := len(pairs)
	for _, pair := range j.offered {
		name, _, _ := strings.Cut(pair, "=")
		if !slices.ContainsFunc(pairs[:newer], func(p string) bool { return strings.HasPrefix(p, name+"=") }) {
			pairs = append(pairs, pair)
		}
	}
	kept := pairs[:0]
	for _, pair := range pairs {
		name, sealed, _ := strings.Cut(pair, "=")
		if !forwarded.IsSealed(pair) {
			kept = append(kept, pair)
		} else if kind, value, ok := j.unseal(name, sealed); ok {
			kept = append(kept, name+"="+value)
			j.opened[string(kind)+name+"="+value] = sealed
			j.note(kind, name, value)
			openEcho(h, kind, sealed, value)
		} else {
			dropped = name
		}
	}
	delete(h, "Cookie")
	if len(kept) > 0 {
		h["Cookie"] = []string{strings.Join(kept, "; ")}
	}
	return dropped
}

func (j *jar) unseal(name, sealed string) (kind byte, value string, ok bool) {
	encoded, ok := strings.CutPrefix(sealed, forwarded.SealedPrefix)
	raw, err := base64.RawURLEncoding.DecodeString(encoded)
	if !ok || err != nil {
		return 0, "", false
	}
	plain, err := j.policy.Keys.Unseal(j.place(name), raw)
	if err != nil {
		return 0, "", false
	}
	return plain[0], string(plain[1:]), true
}

// openEcho opens a cookie that the client has copied into a CSRF header. It does so for no other
// header and for no HttpOnly cookie, or an agent could read a session in an answer that quotes the header.
func openEcho(h http.Header, kind byte, sealed, value string) {
	for name, values := range h {
		if kind == readable && slices.Equal(values, []string{sealed}) && csrfName.MatchString(name) {
			h[name] = []string{strings.Trim(value, `"`)}
		}
	}
}

// seal encrypts the values of an answer's cookies. An empty value stays, since it clears a cookie.
func (j *jar) seal(h http.Header) {
	for i, line := range h["Set-Cookie"] {
		pair, attributes, _ := strings.Cut(line, ";")
		name, value, named := strings.Cut(pair, "=")
		if !named {
			name, value = "", pair
		}
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		if value == "" || j.policy.Passes(name) || isCSRFCookie(name) {
			continue
		}
		kind := byte(readable)
		if strings.Contains(strings.ToLower(attributes), "httponly") {
			kind = httpOnly
		}
		j.note(kind, name, value)
		// A cookie that is only renewed keeps its sealed value, or each answer would seem to begin another session.
		sealed, renewed := j.opened[string(kind)+name+"="+value]
		if !renewed {
			sealed = forwarded.SealedPrefix + base64.RawURLEncoding.EncodeToString(j.policy.Keys.Seal(j.place(name), append([]byte{kind}, value...)))
		}
		h["Set-Cookie"][i] = name + "=" + sealed + line[len(pair):]
	}
}

// note has a cookie masked in the answer if it looks like a credential. Its bare value is masked only
// if the server has said that no client needs to read it. Otherwise that may be an id which the agent
// works with, such as that of an MCP session.
func (j *jar) note(kind byte, name, value string) {
	if len(redact.Credentials(name, value)) == 0 {
		return
	}
	j.secrets = append(j.secrets, name+"="+value)
	if kind == httpOnly && !j.mcp {
		j.secrets = append(j.secrets, value)
	}
}
