package redact

import "strings"

// botToken returns a token of Telegram, 7700000001:AAFk…, whose colon is at s[colon].
// open says that s may be cut off.
func botToken(s string, colon int, open bool) span {
	start := digit.skipBack(s, colon)
	if colon-start < 5 {
		return span{}
	}
	key := s[colon+1 : wordChar.skip(s, colon+1)]
	inPath := strings.HasSuffix(s[:start], "/bot")
	if inPath && (len(key) >= minRandom || open && colon+1+len(key) == len(s)) || strings.HasPrefix(key, "AA") && len(key) >= 32 {
		return span{start, colon + 1 + len(key)}
	}
	return span{}
}

// hookSecret returns the secret in the path of a well-known kind of webhook, whatever its host. word
// is the segment that ends at the slash s[slash].
func hookSecret(s, word string, slash int) span {
	segment := func(slash int) span {
		if at(s, slash) != '/' {
			return span{slash, slash}
		}
		return span{slash + 1, wordChar.skip(s, slash+1)}
	}
	secret := segment(slash)
	switch first := at(s, secret.start); {
	case word == "services" && first == 'T' && at(s, secret.end+1) == 'B': // Slack
		secret = segment(segment(secret.end).end)
	case word == "webhooks" && digit.skip(s, secret.start) == secret.end && secret.end-secret.start >= 15: // Discord
		secret = segment(secret.end)
	case word == "IncomingWebhook", word == "key" && strings.HasSuffix(s[:slash], "/with/key"): // Teams and IFTTT
	default:
		return span{}
	}
	if secret.end-secret.start < minRandom {
		return span{}
	}
	return secret
}

// Path is Short for the path of a request. It also masks a generated value after a segment that
// names a credential, as in /keys/VALUE. Text does not, because such a value may be only an id.
func (r *Redactor) Path(path string) string { return r.With(PathSecrets(path)...).Short(path) }

// PathSecrets returns the segments of a path that look generated, and follow a segment such as
// "tokens" or "hooks". UUIDs, wallets and ids such as tok_1a2b… are not among them.
func PathSecrets(path string) (secrets []string) {
	previous := ""
	for segment := range strings.SplitSeq(path, "/") {
		if len(segment) >= 20 && len(secrets) < maxLearned && precedesSecret(previous) {
			if value := unescape(segment, '%'); random(value) && !uuid.MatchString(value) && !isWallet(value) && !isPrefixedID(value) {
				secrets = append(secrets, value[:min(len(value), maxLength)])
			}
		}
		previous = segment
	}
	return secrets
}

func precedesSecret(segment string) bool {
	return oneOf(segment, "hook", "hooks", "webhook", "webhooks") || namesCredentials(segment)
}

// isPrefixedID reports whether s starts as Stripe's ids do, with a short word and an underscore.
func isPrefixedID(s string) bool {
	prefix, _, found := strings.Cut(s, "_")
	return found && len(prefix) >= 2 && len(prefix) <= 5 && isLower(prefix[0]) && isWord(prefix)
}
