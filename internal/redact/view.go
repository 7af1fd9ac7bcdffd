package redact

import "strings"

// A view says who will read what a Redactor writes.
type view uint8

const (
	// forRecord masks a value under a secret name with everything inside it.
	forRecord view = iota
	// forMade is for an answer that may hold a new credential under any name (made.go).
	forMade
	// forApprover and forNotice keep who is paid, and how much (payment.go).
	forApprover
	forNotice
)

func (v view) showsPayments() bool { return v == forApprover || v == forNotice }

// unlessWhole returns a limit, or Whole for an approver, from whom nothing is kept for its size.
func (v view) unlessWhole(limit int) int {
	if v == forApprover {
		return Whole
	}
	return limit
}

// in returns a Redactor that knows what r knows, and has another view.
func (r *Redactor) in(v view) *Redactor {
	return &Redactor{parent: r, shortest: r.shortest, emails: r.emails, phones: r.phones, patterns: r.patterns, view: v}
}

// A place is what the names around a value say about it. It stays zero in the view forRecord.
type place struct {
	// name is the value's own, or its array's.
	name string
	fact fact
	// covered is set under a secret name, and secret if that is the value's own.
	covered, secret bool
	// ambiguous is set if each secret name above is one that payments use too, such as "authorization".
	ambiguous bool
	// listed is set at or below one of the config's paths.
	listed bool
	// ofAmounts is set in an object that maps payees to amounts.
	ofAmounts bool
	// card is set under a name that says so.
	card bool
	// beside holds the facts that the names in the value's object give, and around also those of outer objects.
	beside, around fact
}

// enter returns the place of a member. hidden says that a record would mask it.
func (p place) enter(name string, hidden bool) place {
	p.ofAmounts = p.fact == amountFact && strings.HasSuffix(p.name, "s") || p.ofAmounts && name == ""
	name = endOfName(name)
	for part := range strings.FieldsFuncSeq(name, func(r rune) bool { return r == '[' || r == ']' || r == '.' || r == '/' }) {
		if digit.skip(part, 0) < len(part) {
			p = p.step(part)
		}
	}
	if strings.Contains(name, "@") { // an address, with what it is paid
		p.name = name
	}
	if hidden && !p.covered {
		p.covered, p.secret = true, !valuesPair(name)
	}
	return p
}

func (p place) step(name string) place {
	secret, words := classifyWords(name) == secretName, wordsOf(name)
	if secret {
		p.ambiguous = (p.ambiguous || !p.covered) && isPaymentTerm(words)
	}
	card := namesCard(words) || p.card && isDetail(words) || namesCard(wordsOf(p.name))
	p.fact = p.factOf(words, secret)
	p.name, p.secret, p.covered, p.card = name, secret, p.covered || secret, card
	return p
}

// shows reports whether a view shows a value that a record would mask for its place.
func (p place) shows(v view, value string) bool {
	if v == forMade {
		return !p.secret && (describesCredential(p.name) || isDate(value))
	}
	return p.showsPayment(value)
}

// member writes child c of parent.
func (w *writer) member(parent, c int, beside *siblings, paths [][]string, depth int) {
	n := &w.t.nodes[c]
	hidden := w.t.hides(parent, c, beside)
	switch {
	case w.r.phones && n.kind <= numberKind && namesPhone(n.name), hidden && w.r.view == forRecord:
		w.quote(mask)
	case w.r.view == forRecord:
		w.value(c, paths, depth)
	case hidden && n.name == "": // the item before it is its name
		p := w.place.enter(w.t.nodes[c-1].text, true)
		p.ofAmounts = w.place.fact != 0
		w.within(p, c, paths, depth)
	default:
		w.within(w.place.enter(n.name, hidden), c, paths, depth)
	}
}

// within writes node i as it is shown at p. Where a record would mask an object or an array, only
// the values that p allows are shown. If there are none, it is masked whole here too.
func (w *writer) within(p place, i int, paths [][]string, depth int) {
	n, outer, start, shown := &w.t.nodes[i], w.place, len(w.out), w.shown
	guarded := p.listed || p.covered && n.kind != literalKind
	if guarded && n.kind <= literalKind && !looksLikeJSON(n.text) {
		if !p.shows(w.r.view, n.text) || w.r.view == forNotice && p.onlyResemblesPayment(n.text) {
			w.quote(mask)
			return
		}
		w.shown++
	}
	w.place = p
	w.value(i, paths, depth)
	w.place = outer
	if guarded && w.shown == shown && !w.full() {
		w.out = w.out[:start]
		w.quote(mask)
	}
}

// listedValue writes node i, at which one of the config's paths ends.
func (w *writer) listedValue(i, depth int) {
	if w.r.view != forApprover {
		w.quote(mask)
		return
	}
	p := w.place
	p.listed = true
	w.within(p, i, nil, depth)
}

// wordsOf returns a name's last words, in lower case.
func wordsOf(name string) (words []string) {
	name = name[max(0, len(name)-64):]
	for i := 0; i < len(name); i++ {
		if letter[name[i]] {
			end := wordEnd(name, i)
			words, i = append(words, strings.ToLower(name[i:end])), end-1
		}
	}
	return words
}

func lastOf(words []string) string {
	if len(words) == 0 {
		return ""
	}
	return words[len(words)-1]
}

func isDate(s string) bool {
	return fits(s, "9999-99-99") && len(s) <= len("2006-01-02T15:04:05.999999999+07:00")
}
