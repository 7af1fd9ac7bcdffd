package redact

import (
	"bytes"
	"strings"
)

// A nameClass says whether the value under a name is a secret.
type nameClass uint8

const (
	plainName   nameClass = iota
	suspectName           // a secret only if the value looks random: stripe_key, signature
	secretName
)

// A role is a part that a word can play in a name.
type role uint16

const (
	strong     role = 1 << iota // makes a secret name anywhere in it, unless the name ends in a descriptor
	final                       // makes a secret name as the last word
	filler                      // ignored at the end: token_value
	descriptor                  // names something about a credential: password_policy
	harmless                    // before token or key: page_token, sort_key
	keyKind                     // before key or tokens: api_key
	codeKind                    // before code: recovery_code
	tokenWord
	tokensWord
	keyWord
	codeWord
	signatureWord
)

var roles = func() map[string]role {
	m := map[string]role{}
	for r, words := range map[role]string{
		strong: `password passwords passwd passphrase passcode secret secrets passwort kennwort senha contrasena`,
		final: `pass pwd pw psw pswd pin otp totp cvv cvc cvn csc ssn auth authorization authentication cookie
			cookies credential credentials creds jwt bearer sig mnemonic psk csrf xsrf sessionid jsessionid
			phpsessid sessid privkey assertion verifier pincode sshpass storepass keypass requirepass masterauth passin passout`,
		filler: `value values hash b base hex pem raw plain plaintext text string str confirmation confirm old new
			current enc encoded encrypted json header data prod production live test dev staging again v`,
		descriptor: `id ids name names type types policy length len at url uri arn ref path file count required enabled
			expires expiry expiration changed updated reset set status version strength question field label
			manager error errors attempts mode method format date time age days rules santa last protected stdin prompt accessor`,
		harmless: `page next prev previous continuation cursor sync pagination paging progress idempotency idempotence
			max min per eos bos pad stop first last start end resume delta change sort partition primary foreign
			cache object row range hash public publishable dedupe dedup lookup routing group issue project unique
			s file storage item message event order request websocket boarding day allow`,
		keyKind: `api secret private access signing encryption decryption master license licence auth ssh subscription
			account client app application shared session hmac functions service admin consumer developer server
			webhook priv aes crypto recovery refresh bearer oauth security tls ssl gpg pgp deploy write`,
		codeKind:      `security verification auth authorization recovery backup mfa otp totp pin access fa sms device cvv cvc`,
		tokenWord:     `token`,
		tokensWord:    `tokens`,
		keyWord:       `key keys`,
		codeWord:      `code codes`,
		signatureWord: `signature hmac`,
	} {
		for w := range strings.FieldsSeq(words) {
			m[w] |= r
		}
	}
	return m
}()

// phrases make a secret name although none of their words does alone.
var phrases = []string{"socialsecuritynumber", "seedphrase", "recoveryphrase", "securityanswer", "pinnumber",
	"pinblock", "onetimecode", "verificationvalue", "samlresponse", "cardcode", "otpseed", "passphrase"}

// compoundEndings are recognised at the end of a longer word, such as accesstoken.
var compoundEndings = []string{"password", "passwd", "secret", "token", "key", "code"}

// maxName is how many bytes are read at each end of a name.
const maxName = 256

func endOfName(name string) string { return name[max(0, len(name)-maxName):] }

// IsSecretName reports whether a header, field or query name says that it holds a
// credential.
func IsSecretName(name string) bool { return classify(name) == secretName }

// classify returns the class of a name. A nested name, such as user[password] or secrets.db,
// is a secret name if any of its parts is.
func classify(name string) nameClass {
	if len(name) > maxName {
		return max(classify(name[:maxName]), classify(name[len(name)-maxName:]))
	}
	start := 0
	for i := range len(name) {
		if name[i] == '[' || name[i] == '.' {
			if classifyWords(name[start:i]) == secretName {
				return secretName
			}
			start = i + 1
		}
	}
	return classifyWords(name)
}

func classifyWords(name string) nameClass {
	var buf [64]byte
	var w words
	joined := w.read(buf[:0], name[max(0, len(name)-len(buf)):])
	switch {
	case w.all&strong != 0 && w.last&descriptor == 0:
		return secretName
	case w.last&final != 0 && w.before&harmless == 0:
		return secretName
	case w.last&tokenWord != 0 && w.before&harmless == 0:
		return secretName
	case w.last&(keyWord|tokensWord) != 0 && w.before&keyKind != 0:
		return secretName
	case w.last&codeWord != 0 && w.before&codeKind != 0:
		return secretName
	case w.last&keyWord != 0 && w.count > 1 && w.before&harmless == 0, w.last&signatureWord != 0:
		return suspectName
	}
	for _, p := range phrases {
		if hasSuffix(joined, p) {
			return secretName
		}
	}
	return plainName
}

// words holds the roles of a name's words: of all of them, of the last but one, and of the
// last.
type words struct {
	all, before, last role
	count             int
}

// read splits name at anything but letters and at changes of case, and appends
// its letters, in lower case, to joined.
func (w *words) read(joined []byte, name string) []byte {
	for i := 0; i < len(name); {
		if !letter[name[i]] {
			i++
			continue
		}
		start, end := len(joined), wordEnd(name, i)
		joined, i = appendLower(joined, name[i:end]), end
		w.add(joined[start:])
	}
	return joined
}

// wordEnd returns where the word ends that starts with the letter name[i].
func wordEnd(name string, i int) int {
	for i++; i < len(name); i++ {
		if c := name[i]; !isLower(c) && (!isUpper(c) || !isUpper(name[i-1]) || isLower(at(name, i+1))) {
			break
		}
	}
	return i
}

func appendLower(b []byte, word string) []byte {
	for i := range len(word) {
		b = append(b, word[i]|0x20)
	}
	return b
}

func (w *words) add(word []byte) {
	r := roles[string(word)]
	if r&filler != 0 && w.count > 0 && w.last != 0 {
		return
	}
	if r == 0 {
		for _, h := range compoundEndings {
			if len(word) > len(h) && hasSuffix(word, h) {
				w.push(roles[string(bytes.TrimPrefix(word[:len(word)-len(h)], []byte("x")))])
				r = roles[h]
				break
			}
		}
	}
	w.push(r)
}

func (w *words) push(r role) {
	w.all, w.before, w.last = w.all|r, w.last, r
	w.count++
}

func hasSuffix(b []byte, suffix string) bool {
	n := len(b) - len(suffix)
	return n >= 0 && b[n] == suffix[0] && string(b[n:]) == suffix
}

// classifyParameter is classify for a query parameter. Some names, such as "key", mean a
// credential only in a URL.
func classifyParameter(name string) nameClass {
	switch {
	case oneOf(name, "key", "signature", "x-amz-signature", "x-goog-signature", "appid"):
		return secretName
	case oneOf(name, "code", "session", "sid", "ticket"):
		return suspectName
	}
	return classify(name)
}

// hides reports whether value is masked under a name of this class.
func (v nameClass) hides(value string) bool {
	return v == secretName || v == suspectName && looksRandom(value)
}

// looksRandom tells a generated key from words, numbers and UUIDs.
func looksRandom(s string) bool {
	if len(s) < 16 || len(s) == 36 && strings.Count(s, "-") == 4 {
		return false
	}
	s = s[:min(len(s), 128)]
	changes := 0
	for i := 1; i < len(s); i++ {
		a, b := s[i-1], s[i]
		if space[b] {
			return false
		}
		if alnum[a] && alnum[b] && (digit[a] != digit[b] || isLower(a) && isUpper(b)) {
			changes++
		}
	}
	return changes >= max(4, len(s)/10)
}

// namesPair reports whether a field names the value beside it, as in
// {"name": "password", "value": "…"}.
func namesPair(name string) bool {
	return oneOf(name, "name", "key", "field", "header", "label", "type", "id", "path", "selector", "element",
		"ParameterKey", "ParameterName")
}

func valuesPair(name string) bool {
	return oneOf(name, "value", "values", "val", "ParameterValue")
}

// oneOf reports whether s is one of words, ignoring case.
func oneOf(s string, words ...string) bool {
	for _, w := range words {
		if len(w) == len(s) && strings.EqualFold(s, w) {
			return true
		}
	}
	return false
}
