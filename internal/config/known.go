package config

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/redact"
)

// The least sizes, in bytes.
const (
	minSecret     = 32
	minCredential = 16
	// Masking a shorter header value wherever it appears would mangle other text.
	minKnownHeader = 6
	// minInherited is the least that is hidden whole for a variable that no config names.
	minInherited = 8
)

// know notes values that redaction must hide.
func (r *resolver) know(values ...string) { r.known = append(r.known, values...) }

func (r *resolver) knownSecrets() []secret.Text { return secretTexts(r.known) }

// secretTexts returns each value that is not empty, once. It sorts values.
func secretTexts(values []string) []secret.Text {
	slices.Sort(values)
	var texts []secret.Text
	for _, value := range slices.Compact(values) {
		if value != "" {
			texts = append(texts, secret.New(value))
		}
	}
	return texts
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
func (r *resolver) knowHeader(name, value string, filled []piece) {
	r.knowUnlessShort(credentialsIn(redact.HeaderCredentials, name, value, filled)...)
	if noCredential.MatchString(name) {
		return
	}
	for _, form := range append([]piece{{value: value}}, filled...) {
		r.knowUnlessShort(form.value)
		scheme, rest, _ := strings.Cut(strings.TrimSpace(form.value), " ")
		r.knowUnlessShort(rest)
		if strings.EqualFold(scheme, "Basic") {
			r.knowUnlessShort(basicSecret(strings.TrimSpace(rest)))
		}
	}
	if strings.EqualFold(name, "Cookie") {
		for cookie := range strings.SplitSeq(value, ";") {
			if _, content, _ := strings.Cut(cookie, "="); len(content) >= minCredential {
				r.knowUnlessShort(content)
			}
		}
	}
}

func (r *resolver) knowUnlessShort(values ...string) {
	for _, value := range values {
		if value = strings.TrimSpace(value); len(value) >= minKnownHeader {
			r.know(value)
		}
	}
}

// headerCredentials returns what must be masked in an upstream's answers.
func headerCredentials(f named[secret.Text]) []secret.Text {
	var values []string
	for _, h := range f.value {
		values = append(values, credentialsIn(redact.HeaderCredentials, h.name, h.value.Reveal(), h.filled)...)
	}
	return secretTexts(values)
}

// credentialsIn returns what find finds in a header or a variable. A piece that ${} filled in is
// also judged alone, under that name and under its own, as in X-Vendor: ${VENDOR_TOKEN}.
func credentialsIn(find func(name, value string) []string, name, value string, filled []piece) []string {
	found := find(name, value)
	for _, p := range filled {
		if !strings.Contains(value, "://") { // a URL's host and database are no credentials
			found = append(found, find(name, p.value)...)
		}
		if secretVariable(strings.ReplaceAll(p.name, "-", "_")) {
			found = append(found, find(p.name, p.value)...)
		}
	}
	return found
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
