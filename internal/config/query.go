package config

import (
	"net/url"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/redact"
)

// querySecrets returns the credentials in the query of an upstream's or a fallback's URL,
// both as they are written and decoded. Each field is judged as a header would be.
func (r *resolver) querySecrets(f field[string]) []secret.Text {
	_, query, _ := strings.Cut(strings.TrimSpace(f.value), "?")
	var found []string
	for pair := range strings.SplitSeq(query, "&") {
		name, written, _ := strings.Cut(pair, "=")
		if slices.Contains(credentialFields, strings.ToLower(name)) || redact.IsSecretName(name) {
			name = "Api-Key"
		}
		filled := slices.DeleteFunc(slices.Clone(f.filled), func(p piece) bool { return !strings.Contains(written, p.value) })
		decoded, _ := url.QueryUnescape(written) // empty if it is malformed
		found = slices.Concat(found, credentialsIn(redact.HeaderCredentials, name, written, filled), redact.HeaderCredentials(name, decoded))
	}
	r.knowUnlessShort(found...)
	return secretTexts(found)
}

// credentialFields mean a credential in a URL, though not as the name of an argument.
var credentialFields = []string{"key", "code", "sig", "appid"}
