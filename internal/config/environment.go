package config

import (
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/toolgw/toolgw/internal/redact"
	"github.com/toolgw/toolgw/internal/secret"
)

var (
	// basicVariable matches what a program needs in order to run at all.
	basicVariable = regexp.MustCompile(`(?i)^(PATH|HOME|USER|LOGNAME|SHELL|TERM|TZ|LANG|LC_(ALL|CTYPE)|TMPDIR|SSL_CERT_(FILE|DIR)|` +
		`TEMP|TMP|PATHEXT|COMSPEC|SYSTEM(ROOT|DRIVE)|(LOCAL)?APPDATA|USER(NAME|PROFILE)|HOME(DRIVE|PATH)|PROGRAMFILES)$`)
	// keyVariable matches names that tell of a secret in an environment, such as
	// STRIPE_KEY, though they would not in an argument.
	keyVariable = regexp.MustCompile(`(?i)(^|_)(KEYS?|PAT|PASS|PW|AUTH|CREDS?|DSN|WEBHOOK)$`)
	// placeVariable matches the names of files and folders, which answers mention.
	placeVariable = regexp.MustCompile(`(?i)^(PWD|OLDPWD|(.*_)?(PATH|DIR|HOME|ROOT|FILE|SOCK))$`)
)

// inherit passes on the basic variables, or to a wrapped command all but the
// gateway's own: that is how a desktop client hands a server its keys.
func (r *resolver) inherit(u *Upstream) {
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		if basicVariable.MatchString(name) || r.top.wrapped && !ownVariable(name) {
			u.Command.Env = append(u.Command.Env, secret.New(entry))
			r.knowVariable(u, name, value, nil, (redact.Telling(name) || keyVariable.MatchString(name)) && len(value) >= minFilled)
		}
	}
}

// knowVariable notes the secrets in a variable. If it is suspect it is judged as a
// header is; else only a URL's password counts.
func (r *resolver) knowVariable(u *Upstream, name, value string, filled []string, suspect bool) {
	var found []string
	if address, err := url.Parse(value); err == nil {
		if password, _ := address.User.Password(); len(password) >= minKnownHeader {
			found = append(found, password)
		}
	}
	if suspect && !basicVariable.MatchString(name) && !placeVariable.MatchString(name) {
		r.knowHeader(name, value, filled)
		found = append(found, credentialsIn(name, value, filled)...)
		for line := range strings.Lines(value) { // stderr is logged line by line
			if line = strings.TrimSpace(line); len(line) >= minCredential && strings.Contains(value, "\n") {
				r.know(line)
			}
		}
	}
	r.know(found...)
	for _, credential := range found {
		u.Credentials = append(u.Credentials, secret.New(credential))
	}
}
