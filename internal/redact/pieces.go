package redact

import (
	"iter"
	"slices"
	"strings"
)

var (
	betweenValues = newCharset(" \t\r\n\"'`<>=:,;|&(){}[]")
	endsPiece     = newCharset(" \t\r\n\"'`<>,;|&")
)

// pieces yields the words of s[in.start:in.end] that are values, each with the name that it
// seems to have: the tag around it, or the word or flag before it. It knows no grammar, so that
// it can read XML, YAML, commands and sentences alike. Each name also comes once with an
// empty value, since it may hold only other names.
func pieces(s string, in span) iter.Seq2[string, span] {
	return func(yield func(name string, value span) bool) {
		s = s[:in.end]
		var tag, name string
		for i := in.start; i < len(s); {
			if betweenValues[s[i]] {
				if s[i] == '>' {
					name = tag
				} else if s[i] == '\n' && tag == "" {
					name = ""
				}
				i++
				continue
			}
			if word, end, ok := nameAt(s, i); ok {
				if at(s, i-1) == '<' {
					tag = word
				}
				if word != "" && !yield(word, span{end, end}) {
					return
				}
				name, i = word, end
				continue
			}
			end := i + 1
			for end < len(s) && !endsPiece[s[end]] {
				end++
			}
			value := span{i, i + max(1, len(strings.TrimRight(s[i:end], ".:)]}")))}
			if !yield(name, value) {
				return
			}
			if !IsSecretName(name) { // a passphrase may have more words
				name = tag
			}
			i = end
		}
	}
}

// nameAt reads the tag, the flag or the name before "=" or ":" that starts at s[i]. A closing tag has no name.
func nameAt(s string, i int) (name string, end int, ok bool) {
	if at(s, i-1) == '<' && s[i] == '/' {
		return "", qualifiedChar.skip(s, i+1), true
	}
	if at(s, i-1) == '<' && letter[s[i]] {
		end = qualifiedChar.skip(s, i)
		return endOfName(s[wordChar.skipBack(s, end):end]), end, true
	}
	end = dottedChar.skip(s, i)
	if end == i || end == len(s) || end-i > 48 || digit[s[i]] || looksGenerated(s[i:end]) {
		return "", 0, false
	}
	_, separator := separator(s, end)
	isID := oneOf(s[i:end], "id") && blank[s[end]] // as in "(id 7f3a…)"
	return s[i:end], end, separator != 0 || isID || strings.HasPrefix(s[i:], "--")
}

var qualifiedChar = newCharset(letters + digits + "_-:")

// nameBefore returns the last word or two before s[i], if only punctuation stands between.
func nameBefore(s string, i int) string {
	s = s[max(0, i-80):i]
	end := len(s)
	for end > 0 && !letter[s[end-1]] {
		if digit[s[end-1]] {
			return ""
		}
		end--
	}
	start := wordChar.skipBack(s, end)
	if oneOf(s[start:end], "number", "no") && start > 0 {
		start = wordChar.skipBack(s, start-1)
	}
	return s[start:end]
}

// conceal masks a value of free text that has a secret name, as far as the view allows.
//
// Such a value may be an element with more inside it. Or it may never end, as after a quote that
// nothing closes, so that a few words in a memo would hide the rest of a payment. So a view masks
// word by word whatever seems to be more than one value.
func (sc *scanner) conceal(v span) {
	s, view := sc.text, sc.r.view
	if view == forRecord {
		sc.add(v.start, v.end)
		return
	}
	if view.showsPayments() && sc.place.fact == partyFact && isCompanyName(s) { // such as "Secret: Escapes Ltd"
		return
	}
	outer := sc.place.enter(nameBefore(s, v.start), true)
	if !holdsSeveral(s[v.start:v.end]) {
		if !IsSecretName(outer.name) || !outer.shows(view, s[v.start:v.end]) {
			sc.add(v.start, v.end)
		}
		return
	}
	p, last := outer, ""
	for name, piece := range pieces(s, v) {
		if name != last && name != "" {
			p = p.enter(name, false)
			p.ambiguous = p.secret && isPaymentTerm(wordsOf(name)) // a tag that has closed says nothing of the next
		} else if name != last || name == "" && piece.start > v.start {
			p = place{covered: true}
		}
		last = name
		value := s[piece.start:piece.end]
		if !p.shows(view, value) && (view != forApprover || p.secret || !isPlain(value)) {
			sc.add(piece.start, piece.end)
		}
	}
}

// holdsSeveral reports whether a value has markup, lines, commands or figures in it, as a
// passphrase seldom has.
func holdsSeveral(s string) bool {
	if strings.Contains(s, "</") || strings.Contains(s, "\n") || strings.Count(s, ",") >= 2 || strings.Count(s, "|") >= 2 {
		return true
	}
	if looksLikeJSON(s) && strings.ContainsAny(s, ":=") {
		return true
	}
	_, rest, spaced := strings.Cut(s, " ")
	if !spaced || strings.ContainsAny(s, "=\"';|&") || strings.Contains(s, " --") {
		return spaced
	}
	scheme, _ := CutScheme("", s)
	for word := range strings.FieldsSeq(rest) {
		if scheme == "" && (isAmount(word) || isPayee(word)) {
			return true
		}
	}
	return false
}

func isCompanyName(s string) bool {
	return len(s) <= 80 && strings.Contains(s, " ") && !strings.ContainsAny(s, "=/") && !strings.Contains(s, " -") &&
		!slices.ContainsFunc(strings.Fields(s), looksGenerated)
}

var plainChar = newCharset(letters + " -.'")

// isPlain reports whether s is a number, or words with at most a number at their end.
func isPlain(s string) bool {
	stem := strings.TrimRight(s, digits)
	numbered := stem == s || strings.HasSuffix(stem, "-")
	return isAmount(s) || numbered && plainChar.skip(stem, 0) == len(stem) && len(s) <= 64 && !looksGenerated(s)
}
