package config

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/secret"
)

// The least sizes, in bytes.
const (
	minSecret     = 32
	minCredential = 16
	// Masking a shorter header value wherever it appears would mangle other text.
	minKnownHeader = 6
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
