package config

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/redact"
	"github.com/toolgw/toolgw/internal/secret"
)

// The least sizes, in bytes.
const (
	minSecret     = 32
	minCredential = 16
	// Masking a shorter header value wherever it appears would mangle other text.
	minKnownHeader = 6
	// minFilled is the least that a ${} must stand for to be taken for a credential.
	minFilled = 8
)

// know notes values that redaction must hide.
func (r *resolver) know(values ...string) { r.known = append(r.known, values...) }

func (r *resolver) knownSecrets() []secret.Text {
	slices.Sort(r.known)
	var known []secret.Text
	for _, value := range slices.Compact(r.known) {
		if value != "" {
			known = append(known, secret.New(value))
		}
	}
	return known
}

func (r *resolver) secret(f field[secret.Text], least int) secret.Text {
	if len(f.value.Reveal()) < least {
		r.fail(f.origin, "must be %d bytes or more; make one with: openssl rand -base64 32", least)
	}
	r.know(f.value.Reveal())
	return f.value
}

// credential checks an API key or an operator's token, which arrives in a header
// and must name one party.
func (r *resolver) credential(f field[secret.Text]) secret.Text {
	value := r.secret(f, minCredential).Reveal()
	if !validHeaderValue(value) || strings.TrimSpace(value) != value {
		r.fail(f.origin, "cannot be sent in a header: it has a line break, a control character or white space at an end")
	}
	if other, taken := r.credentials[value]; taken {
		r.fail(f.origin, "is the same as %s; each needs its own", other)
	}
	r.credentials[value] = f.path
	return f.value
}

var noCredential = regexp.MustCompile(`(?i)^(accept.*|content-type|user-agent|host|.*version)$`)

// knowHeader notes a header's value in each form in which a tool might echo it.
func (r *resolver) knowHeader(name, value string, filled []string) {
	if noCredential.MatchString(name) {
		return
	}
	forms := append([]string{value}, filled...)
	if scheme, rest, ok := strings.Cut(value, " "); ok {
		rest = strings.TrimSpace(rest)
		forms = append(forms, rest)
		if strings.EqualFold(scheme, "Basic") {
			forms = append(forms, basicSecret(rest))
		}
	}
	for _, form := range forms {
		if form = strings.TrimSpace(form); len(form) >= minKnownHeader {
			r.know(form)
		}
	}
}

// harmless matches the names of headers that describe a request or say whose it is.
var harmless = regexp.MustCompile(`(?i)^(accept.*|content-.*|cache-control|user-agent|host|origin|referer|from|prefer|x-forwarded-.*|.*version|` +
	`(.*[-_])?(tenant|org|organi[sz]ation|project|account|workspace|team|region|env|environment|locale|beta)([-_]?(id|name))?)$`)

// headerCredentials returns what must be masked in an upstream's answers. It is
// choosier than knowHeader: a mask in a record costs little, but one in an answer
// changes the agent's data.
func headerCredentials(f named[secret.Text]) []secret.Text {
	var values []string
	for _, h := range f.value {
		values = append(values, credentialsIn(h.name, h.value.Reveal(), h.filled)...)
	}
	slices.Sort(values)
	var credentials []secret.Text
	for _, value := range slices.Compact(values) {
		credentials = append(credentials, secret.New(value))
	}
	return credentials
}

func credentialsIn(name, value string, filled []string) (found []string) {
	least := minCredential
	if redact.Telling(name) {
		least = minKnownHeader
	} else if harmless.MatchString(name) {
		return nil
	}
	add := func(form string, least int) {
		if len(form) >= least {
			found = append(found, form)
		}
	}
	scheme, rest := cutScheme(name, value)
	add(rest, least)
	if strings.EqualFold(scheme, "Basic") {
		add(basicSecret(rest), minKnownHeader)
	}
	for _, part := range filled {
		_, rest := cutScheme(name, part)
		add(rest, minFilled)
	}
	if strings.EqualFold(name, "Cookie") {
		for cookie := range strings.SplitSeq(value, ";") {
			_, content, _ := strings.Cut(strings.TrimSpace(cookie), "=")
			add(content, minCredential)
		}
	}
	return found
}

// cutScheme parts a header's value from a word such as Bearer, which is no secret.
func cutScheme(name, value string) (scheme, rest string) {
	value = strings.TrimSpace(value)
	scheme, rest, ok := strings.Cut(value, " ")
	if ok && (strings.EqualFold(name, "Authorization") || slices.Contains([]string{"bearer", "basic", "token"}, strings.ToLower(scheme))) {
		return scheme, strings.TrimSpace(rest)
	}
	return "", value
}

// basicSecret returns the password of Basic credentials. Where that is missing
// or a mere filler, the API takes its key as the user name.
func basicSecret(encoded string) string {
	decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "="))
	if err != nil {
		return ""
	}
	user, password, _ := strings.Cut(string(decoded), ":")
	if len(password) <= 1 {
		return user
	}
	return password
}
