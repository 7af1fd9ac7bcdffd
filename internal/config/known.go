package config

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/redact"
)

// minKnownHeader is the length in bytes from which a header's value is hidden. Masking
// a shorter value wherever it appears would mangle other text.
const minKnownHeader = 6

// knownSecrets collects the values in a config that redaction must hide. They become
// Config.Known.
type knownSecrets struct{ values []string }

func (k *knownSecrets) add(values ...string) { k.values = append(k.values, values...) }

// secretTexts wraps each distinct value that is not empty. It sorts values in place.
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

// publicHeader matches the names of headers that hold no credential.
var publicHeader = regexp.MustCompile(`(?i)^(accept.*|content-type|user-agent|host|.*version)$`)

// addHeader adds a header's value in each form in which a tool might echo it: whole,
// without its scheme, and as the password inside Basic credentials.
func (k *knownSecrets) addHeader(name, value string, filled []replacement) {
	k.addUnlessShort(credentialsIn(redact.HeaderCredentials, name, value, filled)...)
	if publicHeader.MatchString(name) {
		return
	}
	for _, form := range append([]replacement{{value: value}}, filled...) {
		k.addUnlessShort(form.value)
		scheme, rest, _ := strings.Cut(strings.TrimSpace(form.value), " ")
		k.addUnlessShort(rest)
		if strings.EqualFold(scheme, "Basic") {
			k.addUnlessShort(basicSecret(strings.TrimSpace(rest)))
		}
	}
	if strings.EqualFold(name, "Cookie") {
		for cookie := range strings.SplitSeq(value, ";") {
			if _, content, _ := strings.Cut(cookie, "="); len(content) >= minCredential {
				k.addUnlessShort(content)
			}
		}
	}
}

func (k *knownSecrets) addUnlessShort(values ...string) {
	for _, value := range values {
		value = strings.TrimSpace(value)
		if len(value) >= minKnownHeader {
			k.add(value)
		}
	}
}

// headerCredentials returns the parts of an upstream's headers that must be masked in
// its answers.
func headerCredentials(f named[secret.Text]) []secret.Text {
	var values []string
	for _, h := range f.value {
		values = append(values, credentialsIn(redact.HeaderCredentials, h.name, h.value.Reveal(), h.filled)...)
	}
	return secretTexts(values)
}

// credentialsIn uses find to list the credentials in a header or an environment variable.
// It also judges each part that a ${} filled in by itself, under both the header's name
// and the reference's. So X-Vendor: ${VENDOR_TOKEN} counts as a credential.
func credentialsIn(find func(name, value string) []string, name, value string, filled []replacement) []string {
	found := find(name, value)
	for _, p := range filled {
		if !strings.Contains(value, "://") { // a URL's host and database are not credentials
			found = append(found, find(name, p.value)...)
		}
		if secretVariable(strings.ReplaceAll(p.name, "-", "_")) {
			found = append(found, find(p.name, p.value)...)
		}
	}
	return found
}

// basicSecret returns the password of Basic credentials. If the password is missing or
// one character, as in "KEY:x", the API takes its key as the user name, so it returns that.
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

// urlCredentials returns the credentials in a URL that are masked in answers, and those that are
// only kept out of records and logs.
func urlCredentials(f field[string]) (sure, likely []string) {
	filled := make([]redact.Filled, len(f.filled))
	for i, part := range f.filled {
		filled[i] = redact.Filled{Name: part.name, Value: part.value}
	}
	return redact.URLCredentials(f.value, filled)
}

// addURLs adds the credentials in every URL of the file, whichever key it stands under.
func (k *knownSecrets) addURLs(urls []field[string]) {
	for _, f := range urls {
		sure, likely := urlCredentials(f)
		k.addUnlessShort(slices.Concat(sure, likely)...)
	}
}

// targetCredentials returns the credentials in an upstream's or a fallback's URL.
func (s secretReader) targetCredentials(f field[string]) []secret.Text {
	sure, likely := urlCredentials(f)
	s.known.addUnlessShort(slices.Concat(sure, likely)...) // the URL may be from a flag
	return append(s.queryCredentials(f), secretTexts(sure)...)
}
