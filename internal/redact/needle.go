package redact

import (
	"encoding/base64"
	"strings"
	"unicode/utf8"
)

const (
	minSecret = 4  // a shorter secret would match all over ordinary text
	minBase64 = 7  // the same for the base64 form of a secret, in characters
	longPart  = 32 // the first 32 bytes of a longer secret are masked even without the rest
)

// A needle is a known secret to search for. Any of its bytes other than letters and digits may
// be escaped in the text or not, because encoders differ in which bytes they escape.
type needle struct {
	secret     string
	rawPercent bool // a '%' in the text stands for itself
	rawSlash   bool // a '\' in the text stands for itself
	base64     bool
}

// appendNeedles adds a needle for each way to read the '%' and '\' of secret,
// so that matching never backtracks.
func appendNeedles(needles []needle, secret string) []needle {
	if len(secret) < minSecret {
		return needles
	}
	needles = append(needles, needle{secret: secret})
	percent, slash := strings.Contains(secret, "%"), strings.Contains(secret, `\`)
	if percent {
		needles = append(needles, needle{secret: secret, rawPercent: true})
	}
	if slash {
		needles = append(needles, needle{secret: secret, rawSlash: true})
	}
	if percent && slash {
		needles = append(needles, needle{secret: secret, rawPercent: true, rawSlash: true})
	}
	return needles
}

// needlesFor returns needles for secrets and for their base64 at each alignment.
func needlesFor(secrets []string) []needle {
	needles := make([]needle, 0, 4*len(secrets))
	for _, s := range secrets {
		needles = appendNeedles(needles, s)
		if len(s) < minSecret {
			continue
		}
		padded := []byte("\x00\x00" + s)
		for shift := range 3 {
			// Keep the characters that depend on the secret alone.
			from, to := (shift*8+5)/6, (shift+len(s))*8/6
			if to-from < minBase64 {
				continue
			}
			std := base64.RawStdEncoding.EncodeToString(padded[2-shift:])[from:to]
			needles = append(needles, needle{secret: std, base64: true})
			if url := strings.ReplaceAll(strings.ReplaceAll(std, "+", "-"), "/", "_"); url != std {
				needles = append(needles, needle{secret: url, base64: true})
			}
		}
	}
	return needles
}

// shortest returns the length of the shortest needle, or limit if that is less.
func shortest(needles []needle, limit int) int {
	for _, n := range needles {
		limit = min(limit, len(n.secret))
	}
	return limit
}

// next returns the first position from i on where n may start, or len(s).
func next[T text](n *needle, s T, i int, indexByte func(T, byte) int) int {
	first := n.secret[0]
	if alnum[first] {
		if k := indexByte(s[i:], first); k >= 0 {
			return i + k
		}
		return len(s)
	}
	for i < len(s) && !sameByte(s[i], first) && s[i] != '%' && s[i] != '\\' {
		i++
	}
	return i
}

// match compares n with s from i on. It returns how many bytes of the secret
// agree, and where they end in s: len(s) if s ends before they differ.
func match[T text](n *needle, s T, i int) (matched, end int) {
	var buf [utf8.UTFMax]byte
	for matched < len(n.secret) && i < len(s) {
		c, want := s[i], n.secret[matched]
		if !alnum[want] && (c == '%' && !n.rawPercent || c == '\\' && !n.rawSlash) {
			written, read := escapeAt(&buf, s, i)
			if read == cutShort {
				return matched, len(s)
			}
			if read == 0 || !strings.HasPrefix(n.secret[matched:], string(buf[:written])) {
				break
			}
			matched, i = matched+written, i+read
			continue
		}
		if !sameByte(c, want) {
			break
		}
		matched, i = matched+1, i+1
	}
	return matched, i
}

// sameByte compares two bytes. It treats '+' and space as equal, as forms do.
func sameByte(a, b byte) bool {
	return a == b || a == '+' && b == ' ' || a == ' ' && b == '+'
}

// known finds the Redactor's secrets.
func (sc *scanner) known() {
	for r := sc.r; r != nil && (sc.open || len(sc.text) >= r.shortest); r = r.parent {
		for i := range r.needles {
			if n := &r.needles[i]; sc.open || len(sc.text) >= min(len(n.secret), longPart) {
				sc.find(n)
			}
		}
	}
}

func (sc *scanner) find(n *needle) {
	s := sc.text
	for i := next(n, s, 0, strings.IndexByte); i < len(s); i = next(n, s, i+1, strings.IndexByte) {
		matched, end := match(n, s, i)
		// Limit the work. A text that was built to nearly match at every byte is masked as a
		// whole, instead of being searched further.
		sc.compared += max(0, matched-2)
		if sc.compared > 64*len(s)+4096 {
			sc.add(0, len(s))
			return
		}
		if matched < min(len(n.secret), longPart) && (!sc.open || end < len(s) || matched < minSecret) {
			continue
		}
		start := i
		// The characters on either side hold a few bits of the secret.
		if n.base64 && base64Char[at(s, start-1)] {
			start--
		}
		i = max(i, end-longPart) // keeps the work linear on repetitive text
		if n.base64 && base64Char[at(s, end)] {
			end++
		}
		sc.add(start, end)
	}
}
