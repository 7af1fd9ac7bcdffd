package config

import (
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/redact"
)

// The minimum lengths, in bytes.
const (
	minSecret     = 32 // of the gateway's own secret, and of an issuer's HMAC secret
	minCredential = 16 // of an API key or an operator's token
)

// secretReader checks the values that hold credentials, and adds them to the known
// secrets so that redaction hides them.
type secretReader struct {
	report *report
	known  *knownSecrets
}

// read requires a secret of at least minLength bytes.
func (s secretReader) read(f field[secret.Text], minLength int) secret.Text {
	if len(f.value.Reveal()) < minLength {
		s.report.fail(f.origin, "must be %d bytes or more; make one with: openssl rand -base64 32", minLength)
	}
	s.known.add(f.value.Reveal())
	return f.value
}

// gatewaySecrets returns the secrets from which the gateway derives its keys: those in
// the file, or else the one from TOOLGW_SECRET.
func (s secretReader) gatewaySecrets(l list[secret.Text], fromEnvironment string) []secret.Text {
	if len(l.value) == 0 && fromEnvironment != "" {
		override := fromFlag("TOOLGW_SECRET", secret.New(fromEnvironment))
		if strings.Contains(fromEnvironment, ",") {
			s.report.fail(override.origin, "must be one secret with no comma; to rotate, list them under secret in a config file")
		}
		l.value = []field[secret.Text]{override}
	}
	for _, item := range l.value {
		s.read(item, minSecret)
	}
	return values(l)
}

// headers returns the headers that the gateway adds to its requests, by canonical name.
func (s secretReader) headers(f named[secret.Text]) map[string]secret.Text {
	headers := map[string]secret.Text{}
	for _, h := range f.value {
		name, value := settableHeader(s.report, h.origin, h.name), strings.TrimSpace(h.value.Reveal())
		if _, taken := headers[name]; taken {
			s.report.fail(h.origin, "is set twice; header names ignore case")
		}
		switch {
		case value == "":
			s.report.fail(h.origin, "is empty")
		case strings.EqualFold(value, "Bearer"), strings.EqualFold(value, "Basic"):
			s.report.fail(h.origin, "has a scheme and no credential; is its variable empty?")
		case strings.Contains(value, "\u00A0"):
			s.report.fail(h.origin, "has a no-break space; use a plain one")
		case !validHeaderValue(value):
			s.report.fail(h.origin, "has a line break or a control character")
		case name == "Host" && !httpguts.ValidHostHeader(value):
			s.report.fail(h.origin, "must be a host with no scheme or path")
		}
		headers[name] = secret.New(value)
		s.known.addHeader(name, value, h.filled)
	}
	return headers
}

// credentialFields are names that mean a credential in a URL's query, although they do
// not as the name of a tool's argument.
var credentialFields = []string{"key", "code", "sig", "appid"}

// queryCredentials returns the credentials in the query of an upstream's or a fallback's
// URL, both percent-encoded and decoded. It judges each field as if it were a header.
func (s secretReader) queryCredentials(f field[string]) []secret.Text {
	_, query, _ := strings.Cut(strings.TrimSpace(f.value), "?")
	var found []string
	for pair := range strings.SplitSeq(query, "&") {
		name, written, _ := strings.Cut(pair, "=")
		if slices.Contains(credentialFields, strings.ToLower(name)) || redact.IsSecretName(name) {
			name = "Api-Key" // a header whose value always counts as a credential
		}
		filled := slices.DeleteFunc(slices.Clone(f.filled), func(p replacement) bool { return !strings.Contains(written, p.value) })
		decoded, _ := url.QueryUnescape(written) // empty if it is malformed
		found = slices.Concat(found, credentialsIn(redact.HeaderCredentials, name, written, filled), redact.HeaderCredentials(name, decoded))
	}
	s.known.addUnlessShort(found...)
	return secretTexts(found)
}
