package redact

import "strings"

// pairReach is how far a "value" may stand from its "name" in free text.
const pairReach = 48

// sentenceWords are words that follow a secret name in a sentence, as in "password: invalid".
// They are not its value.
var sentenceWords = setOf(`a an the is was are has have not no must can cannot could should does did required missing
	invalid incorrect wrong expired empty too unknown unauthorized denied failed failure error bad malformed
	revoked none null nil undefined true false please this that field value unable unexpected signature`)

// named masks the value that follows the word at s[start:end], if the word is a
// secret name.
func (sc *scanner) named(start, end int) {
	s, word := sc.text, sc.text[start:end]
	if oneOf(word, "identified") {
		for _, password := range identifiedBy(s, start, end) {
			sc.value(password)
		}
	}
	if sc.element(start, end) {
		return
	}
	if oneOf(word, "password") {
		if password, ok := sqlPassword(s, end); ok {
			sc.value(password)
			return
		}
	}
	if from, sep := separator(s, end); sep != 0 {
		sc.assignment(start, end, from, sep)
		return
	}
	from := blank.skip(s, end)
	if from == end {
		return
	}
	switch {
	case oneOf(word, "bearer", "basic"):
		sc.scheme(word, from)
	case oneOf(word, "password", "passphrase", "passcode", "pin", "otp", "cvv", "cvc", "secret", "token", "key", "code"):
		sc.sentence(start, end, from)
	}
}

func (sc *scanner) value(v span) {
	sc.conceal(v)
	sc.valueEnd, sc.pairEnd = v.end, 0
}

// separator reads the '=' or ':' after a name, and returns where the value starts.
func separator(s string, i int) (from int, sep byte) {
	if quote[s[i]] {
		i++
	}
	if at(s, i) == ']' {
		i++
	}
	i = blank.skip(s, i)
	sep = at(s, i)
	if sep != '=' && sep != ':' || sep == ':' && (at(s, i+1) == ':' || strings.HasPrefix(s[i:], "://")) {
		return 0, 0
	}
	if c := at(s, i+1); (c == '=' || c == '>') && (blank[at(s, i+2)] || quote[at(s, i+2)]) {
		i++
	}
	return blank.skip(s, i+1), sep
}

// classifyAt classifies the word at s[start:end] as a name, taking the text before it into
// account.
func (sc *scanner) classifyAt(start, end int) nameClass {
	s := sc.text
	word := s[start:end]
	switch before := at(s, start-1); {
	case start < sc.pairEnd && valuesPair(word):
		return secretName
	case before == '?' || before == '&':
		return classifyParameter(word)
	case isKeyMember(word) && sc.document.moveTo(s, start, sc.open).webKey:
		return suspectName
	case isSecretData(word) && sc.document.moveTo(s, start, sc.open).kubernetesSecret:
		return secretName
	case (before == ' ' || before == '.') && oneOf(word, "key", "code", "token"):
		// "API key", "page token"; but not "the key".
		if v := classifyWords(s[wordChar.skipBack(s, start-1):end]); v == secretName {
			return v
		}
		return plainName
	}
	return classifyWords(word)
}

func (sc *scanner) assignment(start, end, from int, sep byte) {
	s := sc.text
	name := s[start:end]
	if namesPair(name) {
		sc.notePair(from)
	}
	v := sc.classifyAt(start, end)
	// A colon without a space also joins the parts of an ARN or a cache key.
	if v == plainName || sep == ':' && at(s, start-1) == ':' {
		return
	}
	if v == suspectName {
		if looksRandom(peekValue(s, from)) {
			sc.value(valueAt(s, from))
		}
		return
	}
	value := valueAt(s, from)
	c, first := at(s, from), s[value.start:value.end]
	indent := blank.skipBack(s, start)
	startsLine := indent == 0 || s[indent-1] == '\n'
	switch {
	case sep == '=' && !quote[c] && inConnectionString(s, start):
		value = connectionValue(s, from)
	case oneOf(name, "cookie", "set-cookie") && !quote[c] && sc.r.view != forRecord && strings.Contains(first, "="):
		sc.valueEnd = cookiesEnd(s, from)
		sc.add(from, sc.valueEnd)
		return
	case quote[c] || c == '{' || c == '[' || c == '(':
	case sep == ':' && oneOf(first, "string", "str") && strings.HasPrefix(s[value.end:], " = "):
		value = valueAt(s, value.end+len(" = ")) // a declaration with a type
	case oneOf(first, "true", "false", "null"):
		return
	case sep == '=' && from > end+1 && s[end] == '=' && strings.Contains(first, "="):
		return // an empty value, then the next field
	case sep == ':' && !quote[s[end]] && sentenceWords[strings.ToLower(strings.TrimRight(first, ".,"))]:
		return
	case sep == ':' && name == "token" && !startsLine && at(s, value.end) == ' ' && (first == "context" || len(first) == 3 && fits(first, "999")):
		return // a wrapped error: "cannot fetch token: 401 Unauthorized"
	case startsLine && sep == ':':
		value = blockAt(s, from, start-indent)
	case startsLine && blank[s[end]]:
		value.end = lineEnd(s, from)
	case oneOf(name, "cookie", "set-cookie") || oneOf(first, "digest", "oauth", "AWS4-HMAC-SHA256"):
		value.end = lineEnd(s, from)
	case oneOf(first, "bearer", "basic", "token", "apikey", "bot", "negotiate", "ntlm", "key", "ssws"):
		value.end = max(value.end, valueAt(s, blank.skip(s, value.end)).end)
	}
	sc.value(value)
}

// cookiesEnd returns where the name=value pairs end that start at s[from].
func cookiesEnd(s string, from int) int {
	end := bareValueEnd(s, from)
	for strings.HasPrefix(s[end:], "; ") && at(s, dottedChar.skip(s, end+2)) == '=' {
		end = bareValueEnd(s, end+2)
	}
	return end
}

// notePair checks whether the value at from is itself a secret name, as in name="password". If
// so, a "value" that follows within pairReach is masked.
func (sc *scanner) notePair(from int) {
	s := sc.text[:min(len(sc.text), from+64)]
	if quote[at(s, from)] {
		from++
	}
	if end := dottedChar.skip(s, from); IsSecretName(s[from:end]) {
		sc.pairEnd = end + pairReach
	}
}

// scheme masks the credential after "Bearer" or "Basic", unless it is a word.
func (sc *scanner) scheme(word string, from int) {
	s := sc.text
	v := peekValue(s, from)
	if oneOf(word, "basic") {
		if _, ok := basicPassword(v); ok {
			sc.value(valueAt(s, from))
		}
		return
	}
	if k := strings.Index(v, `="`); k > 0 && k < 20 {
		return // a challenge: Bearer realm="api"
	}
	if len(v) >= 20 || len(v) >= 6 && !isWord(v) {
		sc.value(valueAt(s, from))
	}
}

// sentence masks the last word of "the password is hunter2" or "token 'abc'", if that word is
// quoted or mixes letters and digits.
func (sc *scanner) sentence(start, end, from int) {
	s := sc.text
	linked := false
	if to := letter.skip(s, from); oneOf(s[from:to], "is", "was", "to", "provided") && (at(s, to) == ' ' || at(s, to) == ':') {
		from, linked = blank.skip(s, to+1), true
	}
	if sc.classifyAt(start, end) != secretName {
		return
	}
	v := peekValue(s, from)
	var secret bool
	switch word := s[start:end]; {
	case oneOf(word, "pin", "otp", "cvv", "cvc", "passcode", "code"):
		secret = len(v) >= 3 && digit.skip(v, 0) == len(v)
	case oneOf(word, "secret", "token", "key") && !linked:
		secret = looksRandom(v)
	case sc.r.view == forMade && linked && oneOf(word, "password", "passphrase"):
		secret = !sentenceWords[strings.ToLower(v)] && !strings.HasSuffix(v, "ed") // "was changed"
	default:
		secret = quote[at(s, from)] && len(v) >= 4 || len(v) >= 6 && digit.anyIn(v) && letter.anyIn(v)
	}
	if secret {
		sc.value(valueAt(s, from))
	}
}

// isWord reports whether s could be a word of a sentence.
func isWord(s string) bool {
	for i := range len(s) {
		if !isLower(s[i]) && (i > 0 || !isUpper(s[i])) {
			return false
		}
	}
	return true
}
