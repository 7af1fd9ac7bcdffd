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
	// keyVariable matches names such as STRIPE_KEY, which suggest a secret in an
	// environment although they would not as the name of a tool's argument.
	keyVariable = regexp.MustCompile(`(?i)(^|_)(KEYS?|PAT|PASS|PW|AUTH|CREDS?|DSN|WEBHOOK)$`)
	// pathVariable matches variables that hold the path of a file or a folder. Answers
	// often mention those paths, so they are not hidden.
	pathVariable = regexp.MustCompile(`(?i)^(PWD|OLDPWD|(.*_)?(PATH|DIR|HOME|ROOT|FILE|SOCK))$`)
)

func secretVariable(name string) bool {
	return redact.IsSecretName(name) || keyVariable.MatchString(name)
}

// minInherited is the length in bytes from which the whole value of an inherited
// variable with a secret's name is hidden.
const minInherited = 8

func gatewayVariable(name string) bool { return strings.HasPrefix(strings.ToUpper(name), "TOOLGW_") }

// envVariable is one variable in a command's environment.
type envVariable struct {
	name, value string
	filled      []replacement
	// sensitive is set if the whole value may be a secret. That is assumed of every
	// variable that the config sets.
	sensitive bool
}

// inheritedVariables returns the gateway's variables that a command gets too: the basic
// and the network ones. A wrapped command gets all but TOOLGW_*, because the environment
// is how a desktop client gives a server its keys.
func inheritedVariables(wrapped bool) []envVariable {
	var variables []envVariable
	for _, entry := range os.Environ() {
		name, value, ok := strings.Cut(entry, "=")
		if ok && (basicVariable.MatchString(name) || networkVariable.MatchString(name) || wrapped && !gatewayVariable(name)) {
			variables = append(variables, envVariable{name: name, value: value, sensitive: secretVariable(name) && len(value) >= minInherited})
		}
	}
	return variables
}

// addVariable adds the credentials in a variable, and returns them so that they are
// masked in the command's answers too. The whole value of a sensitive variable is also
// added, as a header's is, but it is hidden only in the gateway's records and logs.
func (k *knownSecrets) addVariable(v envVariable) []secret.Text {
	if basicVariable.MatchString(v.name) {
		return nil
	}
	found := credentialsIn(redact.Credentials, v.name, v.value, v.filled)
	k.addUnlessShort(found...)
	if !v.sensitive || pathVariable.MatchString(v.name) {
		return secretTexts(found)
	}
	k.addHeader(v.name, v.value, v.filled)
	// A command's stderr is logged line by line, so each line of a value such as a PEM
	// key must be known by itself.
	for line := range strings.Lines(v.value) {
		line = strings.TrimSpace(line)
		if len(line) >= minCredential && strings.Contains(v.value, "\n") {
			k.add(line)
		}
	}
	return secretTexts(found)
}
