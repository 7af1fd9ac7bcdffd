package redact

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strings"
)

var (
	// keyName matches names that mean a credential in a setting, although they would not in a
	// call's arguments.
	keyName = regexp.MustCompile(`(?i)^(KEYS?|SID|(X-)?SESSION([-_]?ID)?|(.*[-_])?(PAT|CRED|WEBHOOK))$`)
	// labelName matches names whose values describe or identify something. Answers
	// mention these values, however random they look.
	labelName = regexp.MustCompile(`(?i)^(accept.*|content-.*|cache-control|user-agent|origin|referer|from|prefer|x-forwarded-.*|` +
		`.*(version|name|(?-i:[a-z]Id))|.*(public|publishable)[-_]?key|` +
		`(.*[-_])?(id|sid|uuid|guid|tenant|org|organi[sz]ation|project|account|subscription|workspace|team|user|region|zone|` +
		`env|environment|locale|beta|host|domain|pod|cluster|namespace|bucket|database|db|folder|channel|model|image|branch|ref|tag|` +
		`release|sha|commit|rev|revision|digest|checksum|message|description|title)s?)$`)
	// placeName matches the names of files and folders.
	placeName = regexp.MustCompile(`(?i)^(PWD|OLDPWD|(.*_)?(PATH|DIR|HOME|ROOT|FILE|SOCK))$`)
	// secretWord matches a name whose random value is a credential even if the name
	// ends like a label, as VAULT_SECRET_ID does.
	secretWord = regexp.MustCompile(`(?i)secret|token|api[-_]?key`)

	// neverPath matches the names of values that are not the path of a key's file, whatever they look like.
	neverPath = regexp.MustCompile(`(?i)(pass(word|wd|phrase)?|secret|token)$`)

	pathValue = regexp.MustCompile(`^(~|\.\.?|[A-Za-z]:|/[^/]+)[/\\]|^[\w./-]+\.(json|pem|p12|ya?ml)$`)
	urlValue  = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.:-]*://\S*$`)
	// loginValue matches user:password@host, as in a proxy's address or MySQL's DSN.
	loginValue = regexp.MustCompile(`^[\w.%-]+:([^\s/]+)@((tcp|unix)\(|/|[\w.-]+:\d+/?$)`)
	// assignment matches name=value and "name": "value" inside a longer value.
	assignment = regexp.MustCompile(`([A-Za-z_][\w.-]*)(?:=([^\s;,&"'=][^\s;,&"']*)|"\s*:\s*"((?:[^"\\]|\\.)+)")`)
	// reference matches a variable that nothing has filled in, as scripts have them.
	reference = regexp.MustCompile(`^\$(\{.*\}|[A-Z_]+)$`)
)

// Credentials returns the credentials in the value of an environment variable. That is the
// whole value if it has a secret name or looks random, and any such parts of a URL, a
// connection string or JSON. It is stricter than a Redactor, because a needless mask costs
// little in a record, but in an answer it changes the agent's data.
func Credentials(name, value string) []string {
	var c credentials
	c.setting(name, strings.TrimSpace(value))
	slices.Sort(c)
	return slices.Compact(c)
}

// HeaderCredentials is Credentials for a value that is sent to another machine. There a value
// under a secret name cannot be a file's path or a variable, so it counts as a credential even
// if it looks like one of those.
func HeaderCredentials(name, value string) []string {
	found := Credentials(name, value)
	if _, rest := CutScheme(name, strings.TrimSpace(value)); namesCredential(name) && (isPath(rest) || reference.MatchString(rest)) {
		found = append(found, rest)
	}
	return found
}

type credentials []string

func (c *credentials) add(s string) {
	if len(s) >= minPassword && !reference.MatchString(s) {
		*c = append(*c, s)
	}
}

// namesCredential reports whether the name of a setting says that it holds a credential.
func namesCredential(name string) bool {
	return !placeName.MatchString(name) && (classify(name) != plainName || keyName.MatchString(name))
}

func isLabel(name string) bool {
	return placeName.MatchString(name) || !namesCredential(name) && labelName.MatchString(name) && !secretWord.MatchString(name)
}

func (c *credentials) setting(name, value string) {
	if urlValue.MatchString(value) {
		c.url(name, value)
		return
	}
	if login := loginValue.FindStringSubmatch(value); login != nil {
		c.add(value)
		c.add(login[1])
		return
	}
	scheme, rest := CutScheme(name, value)
	if scheme != "" && !isLabel(name) {
		c.authorization(scheme, rest)
		name, value = "Authorization", rest
	}
	c.single(name, value)
	if strings.EqualFold(name, "Cookie") {
		c.cookies(value)
	}
	if !isLabel(name) && !isPath(value) {
		c.parts(value)
	}
}

// single adds value if it is a credential as a whole.
func (c *credentials) single(name, value string) {
	switch {
	case isPath(value) && !neverPath.MatchString(name):
	case namesCredential(name), !isLabel(name) && (random(value) || scrambled(value)), hasKnownShape(value):
		c.add(value)
	}
}

// cookies passes over short values, such as the one of theme=dark.
func (c *credentials) cookies(header string) {
	for cookie := range strings.SplitSeq(header, ";") {
		if _, value, _ := strings.Cut(strings.TrimSpace(cookie), "="); len(value) >= minRandom {
			c.add(value)
		}
	}
}

// parts finds the credentials inside a longer value, such as JSON, a connection
// string or a command's options.
func (c *credentials) parts(value string) {
	for _, pair := range assignment.FindAllStringSubmatch(value, -1) {
		c.setting(pair[1], pair[2]+unescape(pair[3], '\\')) // one of the two is empty
	}
	for word := range strings.FieldsSeq(value) {
		if word != value && !strings.Contains(strings.TrimRight(word, "="), "=") {
			c.setting("", word)
		}
	}
	sc := scanner{r: builtIn, text: value}
	sc.scan()
	for _, s := range sc.merged() {
		found := strings.TrimSpace(value[s.start:s.end])
		if scheme, rest := CutScheme("", found); scheme != "" {
			c.authorization(scheme, rest)
		} else if strings.HasSuffix(value[:s.start], "://") {
			c.userInfo(found)
		} else if !isPath(found) && !urlValue.MatchString(found) {
			c.add(found)
		}
	}
}

var schemes = setOf("bearer basic token")

// CutScheme splits a header's value into a scheme such as Bearer, which is not secret, and the
// rest. If there is no scheme, rest is the whole value.
func CutScheme(name, value string) (scheme, rest string) {
	scheme, rest, ok := strings.Cut(value, " ")
	if ok && (strings.EqualFold(name, "Authorization") || schemes[strings.ToLower(scheme)]) {
		return scheme, strings.TrimSpace(rest)
	}
	return "", value
}

func (c *credentials) authorization(scheme, credential string) {
	c.add(credential)
	if weak(credential) {
		c.add(scheme + " " + credential)
	}
	if !strings.EqualFold(scheme, "Basic") {
		return
	}
	decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(credential, "="))
	user, password, ok := strings.Cut(string(decoded), ":")
	if err != nil || !ok {
		return
	}
	c.login(user, password)
	// The pair postgres:postgres is also a file's owner and group.
	if len(password) > 1 && weak(password) && user != password {
		c.add(string(decoded))
	}
}

// fillers stand in for the password where an API takes its key as the user name.
var fillers = setOf("api_token x-oauth-basic")

func (c *credentials) login(user, password string) {
	if len(password) <= 1 || fillers[password] {
		c.add(user)
		return
	}
	c.add(password)
	if weak(password) && random(user) {
		c.add(user)
	}
}

// userInfo reads what stands before the @ of a URL.
func (c *credentials) userInfo(s string) {
	user, password, _ := strings.Cut(s, ":")
	if password == "" && !random(user) && !hasKnownShape(user) { // as in ssh://deploy-bot@host
		return
	}
	c.login(unescape(user, '%'), unescape(password, '%'))
}

// url finds the credentials in a URL. The host and ordinary path segments never count, even
// under a secret name, because links in answers begin with them.
func (c *credentials) url(name, value string) {
	sc := scanner{r: builtIn, text: value}
	colon := strings.Index(value, "://")
	rest := value[colon+len("://"):]
	sc.userInfo(colon)
	if len(sc.spans) > 0 {
		c.userInfo(value[sc.spans[0].start:sc.spans[0].end])
		rest = value[sc.spans[0].end:]
	}
	rest, parameters := cutAny(rest, "?;#")
	segments := strings.Split(rest, "/")
	isHook := namesCredential(name) || strings.Contains(strings.ToLower(name+rest), "hook")
	for i := 1; i < len(segments); i++ {
		segment := unescape(segments[i], '%')
		key := segment[strings.LastIndexByte(segment, ':')+1:] // as in Telegram's /bot123:key
		switch {
		case hasKnownShape(key), isHook && i == len(segments)-1 && len(key) >= minRandom && generated(key):
			c.add(key)
		case random(key) && (isHook || !uuid.MatchString(key) && !isLabel(segments[i-1])):
			c.add(key)
		}
	}
	for parameters != "" {
		var parameter string
		parameter, parameters = cutAny(parameters, "&;#")
		name, value, _ := strings.Cut(parameter, "=")
		if classifyParameter(name) == secretName {
			name = "password"
		}
		c.single(name, unescape(value, '%'))
	}
}

func cutAny(s, separators string) (before, after string) {
	if i := strings.IndexAny(s, separators); i >= 0 {
		return s[:i], s[i+1:]
	}
	return s, ""
}

// isPath reports whether s is a file's path, and not a key in base64 that happens to start
// with a slash.
func isPath(s string) bool {
	return pathValue.MatchString(s) && (basicChar.skip(s, 0) < len(s) || !random(s))
}

// hasKnownShape reports whether s is one vendor's token or a JWT.
func hasKnownShape(s string) bool {
	if len(s) < minRandom {
		return false
	}
	sc := scanner{r: builtIn, text: s}
	sc.token(0)
	return len(sc.spans) > 0 && sc.spans[0].end == len(s)
}
