package redact

import (
	"slices"
	"strings"
)

// issuers are the ranges of a card's first four digits, and its lengths.
var issuers = []struct {
	from, to string
	lengths  []int
}{
	{"4000", "4999", []int{13, 16, 19}},     // Visa
	{"5100", "5599", []int{16}},             // Mastercard
	{"2221", "2720", []int{16}},             // Mastercard
	{"2200", "2204", []int{16}},             // Mir
	{"3400", "3499", []int{15}},             // American Express
	{"3700", "3799", []int{15}},             // American Express
	{"3000", "3059", []int{14, 16}},         // Diners Club
	{"3600", "3699", []int{14, 16}},         // Diners Club
	{"3800", "3999", []int{14, 16}},         // Diners Club
	{"3528", "3589", []int{16, 19}},         // JCB
	{"6011", "6011", []int{16, 19}},         // Discover
	{"6440", "6599", []int{16, 19}},         // Discover, RuPay
	{"6200", "6299", []int{16, 17, 18, 19}}, // UnionPay
	{"5018", "5038", []int{16, 18, 19}},     // Maestro
	{"6759", "6763", []int{16, 18, 19}},     // Maestro
}

// card masks all but the last four digits of a card number that starts at
// start. It is one run of digits, or groups of which the first has four.
func (sc *scanner) card(start int) {
	s := sc.text
	if s[start] < '2' || s[start] > '6' || at(s, start-1) == '.' && at(s, start-2) == '0' {
		return
	}
	var buf [19]byte
	number := buf[:0]
	for i := start; ; {
		end := digit.skip(s, i)
		size := end - i
		if size == 0 || len(number)+size > len(buf) || letter[at(s, end)] || i > start && size > 7 {
			return
		}
		number = append(number, s[i:end]...)
		if isCard(number) {
			if !inIBAN(s, start, end, sc.r.view != forApprover) && !sc.place.isAccount(sc.r.view, s, start) {
				sc.cardNumber(start, end)
			}
			return
		}
		if c := at(s, end); c != ' ' && c != '-' || size < 4 || i == start && size != 4 {
			return
		}
		i = end + 1
	}
}

// isAccount reports whether a view shows the number at s[i] whole, for its name or for the word before it.
func (p place) isAccount(v view, s string, i int) bool {
	if !v.showsPayments() {
		return false
	}
	switch name := nameBefore(s, i); {
	case at(s, i-1) == '>': // the tags that are open
		before := s[max(0, i-96):i]
		for tag := range strings.SplitSeq(before[strings.LastIndex(before, "</")+1:], "<") {
			if letter[at(tag, 0)] {
				p = p.enter(tag[:qualifiedChar.skip(tag, 0)], false)
			}
		}
	case oneOf(name, "to") && letter[at(s, i-2)]: // a sentence, such as "refund to 4242…"
		return false
	case name != "":
		p = p.enter(name, false)
	}
	return p.showsWhole(v)
}

// cardNumber masks s[start:end] but for its last four digits. An approver also sees the first six,
// which is the most that PCI DSS allows for every card.
func (sc *scanner) cardNumber(start, end int) {
	s := sc.text
	for kept := 0; sc.r.view.showsPayments() && kept < 6; start++ {
		if digit[s[start]] {
			kept++
		}
	}
	sc.add(start, lastFour(s, end))
}

func lastFour(s string, end int) int {
	for kept := 0; kept < 4; end-- {
		if digit[s[end-1]] {
			kept++
		}
	}
	return end
}

func isCard(number []byte) bool {
	if len(number) < 13 || !luhn(number) {
		return false
	}
	for _, is := range issuers {
		if is.from <= string(number[:4]) && string(number[:4]) <= is.to && slices.Contains(is.lengths, len(number)) {
			return true
		}
	}
	return false
}

func luhn(number []byte) bool {
	sum := 0
	for i, c := range number {
		d := int(c - '0')
		if (len(number)-i)%2 == 0 {
			d = d*2%10 + d*2/10
		}
		sum += d
	}
	return sum%10 == 0
}

// socialSecurity masks a word such as 123-45-6789 that follows "SSN".
func (sc *scanner) socialSecurity(start, end int) {
	s := sc.text
	if end-start == 11 && fits(s[start:], "999-99-9999") && strings.Contains(strings.ToLower(s[max(0, start-32):start]), "ssn") {
		sc.add(start, end)
	}
}

var mailboxChar = newCharset(letters + digits + "._%+-")

func (sc *scanner) email(sign int) {
	if !sc.r.emails {
		return
	}
	s := sc.text
	start := mailboxChar.skipBack(s, sign)
	domain := strings.TrimRight(s[sign+1:dottedChar.skip(s, sign+1)], ".-")
	dot := strings.LastIndexByte(domain, '.')
	if start < sign && dot > 0 && len(domain)-dot > 2 && letter.skip(domain, dot+1) == len(domain) {
		sc.add(start, sign+1+len(domain))
	}
}

var (
	phoneChar     = newCharset(digits + " -.()")
	phonePatterns = []string{"(999) 999-9999", "(999)999-9999", "999-999-9999", "999.999.9999", "999 999 9999",
		"9-999-999-9999", "099 9999 9999", "09999 999999"}
)

// phone masks an international number, or a national one in a usual layout.
func (sc *scanner) phone(start int) {
	s := sc.text
	if !sc.r.phones || alnum[at(s, start-1)] {
		return
	}
	if s[start] != '+' {
		for _, p := range phonePatterns {
			if fits(s[start:], p) && !wordChar[at(s, start+len(p))] {
				sc.add(start, start+len(p))
			}
		}
		return
	}
	count, end := 0, start
	for i := start + 1; i < len(s) && phoneChar[s[i]] && count < 15; i++ {
		if digit[s[i]] {
			count, end = count+1, i+1
		}
	}
	point := digit.skip(s, start+1)
	amount := fits(s[point:], ".99") && !digit[at(s, point+3)] && at(s, point+3) != '.'
	if count >= 8 && digit[s[start+1]] && s[start+1] != '0' && !amount {
		sc.add(start, end)
	}
}

// fits reports whether s starts with pattern, in which 9 is any digit.
func fits(s, pattern string) bool {
	for i := range len(pattern) {
		if c := at(s, i); c != pattern[i] && (pattern[i] != '9' || !digit[c]) {
			return false
		}
	}
	return true
}

// namesPhone reports whether name is that of a phone number, whatever its layout.
func namesPhone(name string) bool {
	name = name[max(0, len(name)-32):]
	name = strings.Trim(strings.TrimSuffix(strings.ToLower(strings.TrimSuffix(name, "]")), "number"), "_- ")
	return strings.HasSuffix(name, "phone") || oneOf(name, "mobile", "tel", "fax", "msisdn", "cell")
}
