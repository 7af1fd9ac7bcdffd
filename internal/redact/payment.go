package redact

import (
	"regexp"
	"slices"
	"strings"
)

// ForApprover returns a Redactor for what an operator is shown of a call that waits for approval.
//
// The agent chooses the call's names and shapes, so no rule for those may hide who is paid, or how
// much. A payee or an amount is shown even inside an object with a secret name, and even at one of
// the config's paths or where one of its patterns matches. E-mail addresses and phone numbers stay. A card keeps its first six digits
// too. Secrets that are added to the result by With or Learn, which the agent may have chosen,
// do not mask a payee or an amount.
func (r *Redactor) ForApprover() *Redactor {
	approver := r.in(forApprover)
	approver.emails, approver.phones, approver.trusted = false, false, approver
	return approver
}

// ForNotice is ForApprover for a webhook, which goes to another system. There the config's paths
// and its masks for e-mail addresses and phone numbers apply, and a number that may be a card's is
// shown whole only if its name says that it is an account's.
func (r *Redactor) ForNotice() *Redactor {
	notice := r.in(forNotice)
	notice.trusted = notice
	return notice
}

// A fact is a set of the things that a value may say about a payment.
type fact uint8

const (
	amountFact  fact = 1 << iota // how much, and of what
	partyFact                    // who is paid
	accountFact                  // into which account
	cardFact                     // only beside a value: a card's expiry date or security code is there
)

var facts = func() map[string]fact {
	m := map[string]fact{}
	for f, words := range map[fact]string{
		amountFact: `amount amounts amt total subtotal sum price fee fees cost quantity qty cents currency ccy money
			symbol asset coin wei gwei sats satoshis lamports`,
		partyFact: `payee payees recipient recipients beneficiary beneficiaries receiver receivers destination destinations
			dest to creditor cdtr counterparty merchant vendor supplier spender`,
		accountFact: `account accounts acct iban bban bic swift clabe routing wallet vpa upi`,
	} {
		for word := range strings.FieldsSeq(words) {
			m[word] = f
		}
	}
	return m
}()

var (
	// details name a part of a fact, as in payee_name or {"amount": {"value": 5}}.
	details = setOf(`id ids number num no nr name nm first last full address addr email phone mobile handle value val
		content othr in minor major units usd eur gbp`)
	contacts = setOf(`email phone mobile msisdn`)
	// tokenSenses stand before "token" where it is a currency.
	tokenSenses = setOf(`buy sell from to src dst base quote in out input output pay payment fee asset`)
)

func isDetail(words []string) bool {
	return len(words) > 0 && details[lastOf(words)] && factIn(words) == 0
}

// factIn returns the fact that a name ends with, apart from details.
func factIn(words []string) fact {
	for _, word := range slices.Backward(words) {
		if !details[word] {
			return facts[word]
		}
	}
	return 0
}

// factOf returns the fact of a member of the value at p.
func (p place) factOf(words []string, secret bool) fact {
	if own := factIn(words); own != 0 {
		return own
	}
	switch last := lastOf(words); {
	case last == "code" && slices.Contains(words, "currency"):
		return amountFact
	case last == "token" || last == "key":
		// In a payment, recipient_token and pix_key say who is paid.
		owner := lastOf(words[:len(words)-1])
		isParty := owner == "pix" || facts[owner] == partyFact && !oneOf(owner, "merchant", "vendor", "supplier") ||
			owner == "" && last == "token" && p.fact == partyFact
		if isParty && p.around&amountFact != 0 {
			return partyFact
		}
	case secret:
	case details[last] && (p.fact != accountFact || !valuesPair(last)):
		return p.fact
	}
	return 0
}

// isPaymentTerm reports whether a secret name has an ordinary meaning in payments.
func isPaymentTerm(words []string) bool {
	last := lastOf(words)
	return last == "authorization" || last == "token" && (len(words) == 1 || len(words) == 2 && tokenSenses[words[0]])
}

func namesCard(words []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return oneOf(word, "card", "cards", "pan", "cc") }) ||
		len(words) >= 3 && slices.Equal(words[len(words)-3:], []string{"primary", "account", "number"})
}

// inside returns the place of the members of object i.
func (p place) inside(t *tree, i int) place {
	p.beside = 0
	for c := i + 1; c < t.nodes[i].end; c = t.nodes[c].end {
		n := &t.nodes[c]
		words := wordsOf(n.name)
		p.beside |= factIn(words)
		if namesPair(n.name) && len(n.text) <= 32 && factIn(wordsOf(n.text)) != 0 && !IsSecretName(n.text) {
			p.fact = partyFact // as in {"name": "payee", "value": "…"}
		}
		if len(words) > 0 && oneOf(words[0], "cvv", "cvc", "exp", "expiry", "expdate", "expiration") {
			p.beside |= cardFact
		}
	}
	p.around |= p.beside
	return p
}

// showsPayment reports whether a value at p says who is paid, or how much.
func (p place) showsPayment(value string) bool {
	words, paying := wordsOf(p.name), p.beside&(amountFact|partyFact) != 0
	switch {
	case p.fact != 0:
		return p.fact != partyFact || !valuesPair(p.name) || !looksRandom(value) || isPayee(value)
	case p.listed:
		return !p.secret && (isIBAN(value) || isWallet(value) || paying && (slices.ContainsFunc(words, isContact) || valuesPair(p.name) && isAmount(value)))
	case isAmount(value) && (strings.Contains(p.name, "@") || slices.ContainsFunc(words, isAmountWord)):
		return true
	case p.secret && isAmount(value): // a token of digits alone is a one-time code
		return p.ofAmounts || p.name == "auth" || p.ambiguous && (paying || lastOf(words) != "token" || strings.Contains(value, "."))
	case p.secret:
		return isWallet(value) && !slices.Contains(words, "password") || p.ambiguous && lastOf(words) == "token" && symbol.MatchString(value)
	case valuesPair(p.name):
		return isPayee(value) || isAmount(value) && (paying || p.ambiguous)
	}
	return isPayee(value) || !carriers[lastOf(words)] && (p.ambiguous && isPlain(value) || paying && isAmount(value))
}

// onlyResemblesPayment reports whether a value under a secret name is more likely to be that secret, as in
// {"password": {"to": "…"}}. It has neither the form of a payee or an amount, nor an amount near it.
func (p place) onlyResemblesPayment(value string) bool {
	switch {
	case p.ambiguous, isPayee(value), isAmount(value) && (p.ofAmounts || p.fact == amountFact):
		return false
	case p.fact == amountFact:
		return looksGenerated(value)
	}
	isName := isPlain(value) && !digit.anyIn(value) && p.name != "to"
	return p.around&amountFact == 0 && !isName
}

func isContact(word string) bool    { return contacts[word] }
func isAmountWord(word string) bool { return facts[word] == amountFact }

// showsWhole reports whether a number that passes as a card's is shown whole at p, because it is an
// account's or an amount.
func (p place) showsWhole(v view) bool {
	switch {
	case p.card, p.beside&cardFact != 0 && oneOf(p.name, "number"):
		return false
	case v == forNotice:
		return p.fact == amountFact || p.fact == accountFact && p.beside&cardFact == 0
	}
	return p.fact != 0 || valuesPair(p.name) && p.beside&partyFact != 0
}

var (
	amount = regexp.MustCompile(`^[-+$€£]?(\d{1,12}|\d{1,24}000000)([.,]\d{1,18}){0,4}( ?[A-Z]{3})?$`)
	symbol = regexp.MustCompile(`^\$?(\d?[A-Za-z]{2,5}|[a-z]{0,3}[A-Z]{2,6})(\.e)?$`)
	email  = regexp.MustCompile(`^[\w.%+=#!-]+@[\w-]+(\.[\w-]+)*\.[A-Za-z]{2,}$`)
	// wallet matches the addresses of Ethereum and its like, and of Bitcoin's SegWit. Others look like any key.
	wallet = regexp.MustCompile(`^(0x[[:xdigit:]]{40}|(bc|tb|ltc)1[02-9ac-hj-np-z]{25,87})$`)
)

func isAmount(s string) bool { return len(s) <= 48 && amount.MatchString(s) }
func isEmail(s string) bool  { return len(s) <= 254 && strings.Contains(s, "@") && email.MatchString(s) }
func isWallet(s string) bool { return len(s) >= 28 && len(s) <= 90 && wallet.MatchString(s) }

// couldHidePayment reports whether a value that a request offers as its secret may be meant to
// mask a payee or an amount.
func couldHidePayment(s string) bool {
	return isPayee(s) || isAmount(s) || digit.skip(s, 0) == len(s) || strings.ContainsAny(s, `<>"`)
}

// isPayee reports whether s has the form of an address that money is sent to.
func isPayee(s string) bool { return isIBAN(s) || isWallet(s) || isEmail(s) }
