package redact

import (
	"regexp"
	"strings"
)

const (
	minPassword = 3  // a shorter one leaves no room for a mask, even in a URL
	minRandom   = 16 // bytes in the shortest value that can look random
	// A word or a number this long is no part of ordinary text.
	longWord, longNumber = 16, 12
)

var (
	consonant = newCharset("bcdfghjklmnpqrstvwxzBCDFGHJKLMNPQRSTVWXZ")
	uuid      = regexp.MustCompile(`^[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$`)
)

// weak reports whether a credential could be ordinary text too: it is very short,
// one word, or a small number. Masking it wherever it stands would corrupt answers.
func weak(s string) bool {
	switch {
	case len(s) < len(maskTag):
		return true
	case digit.skip(s, 0) == len(s):
		return len(s) < longNumber
	case len(s) >= longWord || !isWord(s) && (letter.skip(s, 0) < len(s) || s != strings.ToUpper(s)):
		return false
	}
	for i := 0; i < len(s); i++ {
		if consonant.skip(s, i)-i > 4 { // "postgres" has four in a row
			return false
		}
	}
	return true
}

// random reports whether s almost certainly came from a random generator. It is stricter than
// looksRandom, which decides what to mask in a record. It returns false for names such as
// acme-prod-eu1-k8s-v2 and AcmeCorpEuWestProdTenant.
func random(s string) bool {
	if len(s) < minRandom || tokenChar.skip(s, 0) < len(s) {
		return false
	}
	if uuid.MatchString(s) {
		return true
	}
	s = s[:min(len(s), 128)]
	count := 0
	for i := 0; i < len(s); i++ {
		end := alnum.skip(s, i)
		if end-i >= 8 {
			count += signsOfRandomness(s[i:end])
		}
		i = end
	}
	return count >= max(4, len(s)/10)
}

// signsOfRandomness counts what words and numbers seldom have: a change between letters and
// digits, a capital that starts no word, and a fourth consonant in a row.
func signsOfRandomness(s string) (count int) {
	consonants := 0
	for i := range len(s) {
		if consonants++; !consonant[s[i]] {
			consonants = 0
		}
		before, c := at(s, i-1), s[i]
		switch {
		case i > 0 && digit[before] != digit[c]:
			count++
		case isLower(before) && isUpper(c) && (!isLower(at(s, i+1)) || !isLower(at(s, i+2))):
			count++
		case consonants >= 4:
			count++
		}
	}
	return count
}

// scrambled reports whether s is a generated password with symbols. Its kind of character changes
// far more often than in a pattern, a query or a sentence.
func scrambled(s string) bool {
	if len(s) < minRandom || len(s) > 128 || space.anyIn(s) || !strings.ContainsAny(s, "!#$&*?^") ||
		s == strings.ToLower(s) || s == strings.ToUpper(s) {
		return false
	}
	changes := 0
	for i := 1; i < len(s); i++ {
		// A capital that starts a word is no change.
		if a, b := s[i-1], s[i]; isLower(a) && !isLower(b) || digit[a] != digit[b] || alnum[a] != alnum[b] {
			changes++
		}
	}
	return changes*100 >= len(s)*45
}
