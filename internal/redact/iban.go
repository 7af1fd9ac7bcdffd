package redact

import "strings"

// inIBAN reports whether the groups of digits at s[start:end] are a part of an IBAN. One IBAN in
// ten has four groups that pass as a card's number. Unless checked is set, the layout is enough.
func inIBAN(s string, start, end int, checked bool) bool {
	for i := start - 5; i >= max(0, start-20) && s[i+4] == ' ' && alnum.skip(s, i) == i+4; i -= 5 {
		if !startsIBAN(s[i:]) || alnum[at(s, i-1)] {
			continue
		}
		// Words may follow, so each further group is tried as the last.
		for ; end-i <= maxSpacedIBAN; end = alnum.skip(s, end+1) {
			if !checked || isIBAN(s[i:end]) {
				return true
			}
			if at(s, end) != ' ' {
				break
			}
		}
	}
	return false
}

// maxSpacedIBAN is the length of the longest IBAN, in groups of four.
const maxSpacedIBAN = 42

func startsIBAN(s string) bool {
	return len(s) > 4 && letter[s[0]] && letter[s[1]] && fits(s[2:], "99")
}

// isIBAN reports whether s is an IBAN with the right check digits. It may have spaces.
func isIBAN(s string) bool {
	if len(s) > maxSpacedIBAN || !startsIBAN(s) {
		return false
	}
	s = strings.ToUpper(strings.ReplaceAll(s, " ", ""))
	if len(s) < 15 || alnum.skip(s, 0) < len(s) {
		return false
	}
	remainder := 0
	for _, c := range []byte(s[4:] + s[:4]) {
		if digit[c] {
			remainder = (remainder*10 + int(c-'0')) % 97
		} else {
			remainder = (remainder*100 + int(c-'A') + 10) % 97
		}
	}
	return remainder == 1
}
