package redact

import "strings"

// loginReach is how many bytes a user and a password may take before their "@".
const loginReach = 160

var (
	loginEnd = newCharset(" \t\r\n\"'`<>")
	// addressSchemes stand before a colon in addresses that have no password, as in mailto:ann@example.com.
	addressSchemes = setOf("mailto sip sips xmpp acct npm jsr pkg from to cc email")
)

// loginPassword returns the password before the "@" at s[sign], in a connection string that is no URL:
// user:password@tcp(host)/db, user:password@host:port and Oracle's user/password@host.
func loginPassword(s string, sign int) span {
	limit := max(0, sign-loginReach)
	start := sign
	for start > limit && !loginEnd[s[start-1]] {
		start--
	}
	host := s[sign+1 : min(len(s), sign+loginReach)]
	driver := namesNetwork(host)
	if strings.Contains(s[start:sign], "://") { // only the URL's query can hold such a string
		start += strings.LastIndexByte(s[start:sign], '?') + 1
	}
	login := s[start:sign]
	user, password, found := strings.Cut(login, ":")
	switch {
	case strings.Contains(login, "://"):
	case strings.Contains(login, "jdbc:oracle:"):
		return span{min(indexFrom(s[:sign], start, "/")+1, sign), sign}
	case !found && !driver && isOracleLogin(login, host):
		return span{indexFrom(s, start, "/") + 1, sign}
	case driver && !found: // the password has a quote in it
		word := s[limit:sign]
		word = word[strings.LastIndexAny(word, " \t\r\n")+1:]
		if colon := strings.LastIndexByte(word, ':'); colon >= 0 {
			return span{sign - len(word) + colon + 1, sign}
		}
	case driver, found && isUser(user) && namesServer(host, password):
		return span{sign - len(password), sign}
	}
	return span{}
}

// namesNetwork reports whether s starts as the address does in a DSN of Go's MySQL driver.
func namesNetwork(s string) bool {
	name := s[:wordChar.skip(s, 0)]
	next := at(s, len(name))
	return next == '(' && oneOf(name, "", "tcp", "tcp4", "tcp6", "unix", "cloudsql", "cloudsql-mysql") ||
		next == '/' && name == "" && at(s, 1) != '/'
}

// isOracleLogin recognises user/password@host:1521/service.
func isOracleLogin(login, host string) bool {
	user, password, found := strings.Cut(login, "/")
	port := dottedChar.skip(host, 0)
	return found && isUser(user) && !strings.Contains(password, "/") && at(host, port) == ':' && fits(host[port:], ":9999/")
}

func isUser(s string) bool {
	name := s[dottedChar.skipBack(s, len(s)):]
	return letter[at(name, 0)] && !addressSchemes[strings.ToLower(name)]
}

// namesServer reports whether s starts with a host and its port or database. A host alone is also
// the end of an e-mail address, so it counts only if the password could be no mailbox.
func namesServer(s, password string) bool {
	end := dottedChar.skip(s, 0)
	if at(s, 0) == '[' { // IPv6
		end = strings.IndexByte(s, ']') + 1
	}
	port := digit.skip(s, min(end+1, len(s)))
	switch next := at(s, end); {
	case end == 0:
		return false
	case next == ':':
		return port-end > 2 && port-end <= 6 && !letter[at(s, port)] && !strings.HasPrefix(s, "sha")
	case next == '/':
		return (letter[s[0]] || strings.Count(s[:end], ".") == 3) && letter[at(s, end+1)] && len(password) >= 4
	}
	return letter[s[0]] && (strings.ContainsAny(password, "!#$*^~") || random(password) && password != strings.ToLower(password)) &&
		!strings.ContainsAny(password, "/,;")
}

// connectionKeys show that a text is a connection string of ODBC or ADO.NET.
var connectionKeys = []string{"server=", "source=", "driver=", "provider=", "dsn=", "database=", "uid=", "user id=", "host=", "user="}

// inConnectionString reports whether the name at s[i] is one in a connection string such as
// "Server=db;Password=two words;".
func inConnectionString(s string, i int) bool {
	if at(s, blank.skipBack(s, i)-1) == ';' {
		before := strings.ToLower(s[max(0, i-256):i])
		if containsAny(before[strings.LastIndexByte(before, '\n')+1:], connectionKeys) {
			return true
		}
	}
	after := s[i:min(len(s), i+128)]
	_, after, _ = strings.Cut(after[:lineEnd(after, 0)], ";")
	return containsAny(strings.ToLower(after[:keyChar.skip(after, 0)])+"=", connectionKeys) && at(after, keyChar.skip(after, 0)) == '='
}

// connectionValue returns the extent of a value in such a string. It ends only at a semicolon, or
// else is in braces, inside which a closing brace is doubled.
func connectionValue(s string, from int) span {
	if at(s, from) == '{' {
		end := indexFrom(s, from, "}")
		for at(s, end+1) == '}' {
			end = indexFrom(s, end+2, "}")
		}
		return span{from, min(end+1, len(s))}
	}
	end := from
	for end < len(s) && s[end] != '\r' && s[end] != '\n' && !endsConnectionValue(s, end) {
		end++
	}
	return span{from, end}
}

var keyChar = newCharset(letters + digits + "_ ")

func endsConnectionValue(s string, i int) bool {
	if s[i] == ';' && at(s, keyChar.skip(s, i+1)) == '=' || quote[s[i]] && at(s, i+1) == '/' {
		return true
	}
	return !blank[s[i]] && endsBareValue(s, i)
}

func containsAny(s string, parts []string) bool {
	for _, part := range parts {
		if strings.Contains(s, part) {
			return true
		}
	}
	return false
}
