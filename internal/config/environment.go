package config

import (
	"os"
	"regexp"
	"strings"

	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/redact"
)

var (
	// basicVariable matches what a program needs in order to run at all.
	basicVariable = regexp.MustCompile(`(?i)^(PATH|HOME|USER|LOGNAME|SHELL|TERM|TZ|LANG|LC_(ALL|CTYPE)|TMPDIR|` +
		`TEMP|TMP|PATHEXT|COMSPEC|SYSTEM(ROOT|DRIVE)|(LOCAL)?APPDATA|USER(NAME|PROFILE)|HOME(DRIVE|PATH)|PROGRAMFILES)$`)
	// networkVariable matches what a program needs in order to get through a company's
	// proxy, and to trust its certificates.
	networkVariable = regexp.MustCompile(`(?i)^((HTTPS?|ALL|NO)_PROXY|NODE_USE_ENV_PROXY|` +
		`SSL_CERT_(FILE|DIR)|(REQUESTS|CURL|AWS)_CA_BUNDLE|GIT_SSL_CAINFO|NODE_EXTRA_CA_CERTS)$`)
	// keyVariable matches names that tell of a secret in an environment, such as
	// STRIPE_KEY, though they would not in an argument.
	keyVariable = regexp.MustCompile(`(?i)(^|_)(KEYS?|PAT|PASS|PW|AUTH|CREDS?|DSN|WEBHOOK)$`)
	// placeVariable matches the names of files and folders, which answers mention.
	placeVariable = regexp.MustCompile(`(?i)^(PWD|OLDPWD|(.*_)?(PATH|DIR|HOME|ROOT|FILE|SOCK))$`)
)

func secretVariable(name string) bool { return redact.IsSecretName(name) || keyVariable.MatchString(name) }

// inherit passes on the basic and network variables, or to a wrapped command all but
// the gateway's own: that is how a desktop client hands a server its keys.
func (r *resolver) inherit(u *Upstream) {
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		if basicVariable.MatchString(name) || networkVariable.MatchString(name) || r.top.wrapped && !ownVariable(name) {
			u.Command.Env = append(u.Command.Env, secret.New(entry))
			r.knowVariable(u, name, value, nil, secretVariable(name) && len(value) >= minInherited)
		}
	}
}

// knowVariable notes the credentials in a variable, which answers and records hide.
// Records also hide the whole value of a suspect variable, as they do a header's.
func (r *resolver) knowVariable(u *Upstream, name, value string, filled []piece, suspect bool) {
	if basicVariable.MatchString(name) {
		return
	}
	found := credentialsIn(redact.Credentials, name, value, filled)
	r.knowUnlessShort(found...)
	u.Credentials = append(u.Credentials, secretTexts(found)...)
	if !suspect || placeVariable.MatchString(name) {
		return
	}
	r.knowHeader(name, value, filled)
	for line := range strings.Lines(value) { // stderr is logged line by line
		if line = strings.TrimSpace(line); len(line) >= minCredential && strings.Contains(value, "\n") {
			r.know(line)
		}
	}
}
