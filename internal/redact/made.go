package redact

import (
	"slices"
	"strings"
)

var (
	credentialWords = setOf(`token tokens key keys keypair secret secrets password passwords passwd passphrase passphrases
		credential credentials creds pat pats apikey apikeys apitoken apitokens accesskey accesskeys accesstoken accesstokens
		jwt otp totp login signin signup authenticate`)
	// otherSenses stand before a credential's word where it means something else.
	otherSenses = setOf(`count press send page idempotency public`)
	// renewals follow a credential and its id in a path that gives it a new value.
	renewals = setOf(`rotate regenerate generate renew refresh reset roll reveal value`)

	// descriptions end the names of the fields that say which credential it is, and whose.
	descriptions = setOf(`id ids uid uuid guid sid kid arn accessor name names username title label labels slug type kind status
		state scope scopes permissions role roles actions owner user by email account customer project tenant org organization
		workspace team fingerprint etag version region algorithm address`)
	identifiers = setOf(`id uid uuid guid sid kid arn accessor name username`)
	// carriers are names that say nothing of their value. The whole answer has no name.
	carriers = setOf(`value values key keys result data code codes text output plain plaintext raw new generated temporary temp`)
)

// ForAnswerTo returns the Redactor for the answer to an operation. Each of names is the
// operation's path, or one of its names.
//
// An operation such as POST /tokens or CreateAccessKey answers with a credential, under a name that
// only its API knows: Gitea's is "sha1". So in its answer every value that looks generated is masked,
// unless its name says that it is an id, a name or another description. These stay even inside an
// object with a secret name. Reads count too, since some APIs list their keys in full.
func (r *Redactor) ForAnswerTo(names ...string) *Redactor {
	if slices.ContainsFunc(names, isAboutCredentials) {
		return r.in(forMade)
	}
	return r
}

// isAboutCredentials looks at the end of a path: /tokens, /tokens/7 or /tokens/7/rotate.
func isAboutCredentials(path string) bool {
	path = strings.TrimSuffix(path, "/")
	last, reach := path[strings.LastIndexByte(path, '/')+1:], 2
	if renewals[last] {
		reach++
	}
	for ; reach > 0 && path != ""; reach-- {
		slash := strings.LastIndexByte(path, '/')
		if namesCredentials(path[slash+1:]) {
			return true
		}
		path = path[:max(slash, 0)]
	}
	return false
}

// namesCredentials reports whether a segment of a path, or an operation's name, has a word for a credential.
func namesCredentials(name string) bool {
	var buf [32]byte
	otherSense, beforeCodes := false, false
	for i := max(0, len(name)-maxName); i < len(name); i++ {
		if !letter[name[i]] {
			continue
		}
		end := wordEnd(name, i)
		word := appendLower(buf[:0], name[i:min(end, i+len(buf))])
		if credentialWords[string(word)] && !otherSense || beforeCodes && roles[string(word)]&codeWord != 0 {
			return true
		}
		otherSense, beforeCodes, i = otherSenses[string(word)], roles[string(word)]&codeKind != 0, end-1
	}
	return false
}

// describesCredential reports whether a field's name says that it is not the credential itself.
// Vault's secret_id and a session's id are credentials.
func describesCredential(name string) bool {
	words := wordsOf(name)
	if slices.Contains(words, "public") {
		return true
	}
	isID := lastOf(words) == "id" && (slices.Contains(words, "secret") || slices.Contains(words, "session"))
	return descriptions[lastOf(words)] && !isID
}

// madeIn returns whatever may be a new credential in s, which stands under name. isName says
// that s is itself the name of a field.
func madeIn(s, name string, isName bool) (found []span) {
	if describesCredential(name) {
		return nil
	}
	whole := span{space.skip(s, 0), len(strings.TrimRight(s, " \t\r\n"))}
	if word := s[min(whole.start, whole.end):whole.end]; !space.anyIn(word) && !isDocument(word) {
		if looksGenerated(word) || !isName && (name == "" || carriers[lastOf(wordsOf(name))]) && couldBePassword(word) {
			return []span{whole}
		}
		return nil
	}
	for name, piece := range pieces(s, whole) {
		switch value := s[piece.start:piece.end]; {
		case describesCredential(name) && identifiers[lastOf(wordsOf(name))]: // "for user:" may come before a token
		case strings.Contains(value, "://"):
			found = appendRandomParts(found, s, piece)
		case looksGenerated(value), carriers[lastOf(wordsOf(name))] && couldBePassword(value):
			found = append(found, piece)
		}
	}
	return found
}

// isDocument reports whether a text with no space in it is more than one value: XML, a URL or a form.
func isDocument(s string) bool {
	name := wordChar.skip(s, 0)
	return strings.Contains(s, "</") || strings.Contains(s, "://") ||
		at(s, name) == '=' && strings.Contains(s, "&") && !looksGenerated(s[:name])
}

// appendRandomParts adds the random parts of a URL, such as the token in an invitation's link.
func appendRandomParts(found []span, s string, url span) []span {
	s = s[:url.end]
	for i := url.start; i < len(s); i++ {
		end := wordChar.skip(s, i)
		if random(s[i:end]) {
			found = append(found, span{i, end})
		}
		i = end
	}
	return found
}

// looksGenerated reports whether a word may be a key or a generated password. It asks for less
// than random does, since it is used only where a credential is expected.
func looksGenerated(s string) bool {
	if len(s) < 8 || isDate(s) || isWallet(s) || isEmail(s) {
		return false
	}
	s = s[:min(len(s), 128)]
	signs := 0
	for i := 0; i < len(s); i++ {
		end := alnum.skip(s, i)
		signs += signsOfRandomness(s[i:end])
		if strings.IndexByte("!#$%&*?^~", at(s, end)) >= 0 && end+1 < len(s) {
			signs++
		}
		i = end
	}
	return signs >= max(2, len(s)/12)
}

// couldBePassword reports whether s is more than an ordinary word, a small number or an address.
func couldBePassword(s string) bool {
	isNumber := len(s) >= 6 && digit.skip(s, 0) == len(s)
	return isNumber || !weak(s) && !isDate(s) && !isEmail(s) && !isWallet(s) && !isAmount(s)
}
