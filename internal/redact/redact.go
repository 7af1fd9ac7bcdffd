// Package redact removes secrets from what the gateway records, and leaves what
// an investigator needs.
//
// A body is parsed into a tree (tree.go) and written out as JSON within a size limit
// (render.go). A value is masked if it is at a configured path, or under a secret name such as
// "password" (names.go). Every other string goes through a scanner that finds secrets in free
// text (scan.go). Two kinds of reader need other rules, which are views (view.go): the record of an
// answer that holds a new credential, and an operator who is asked to approve a payment.
//
// The package also hides the gateway's own credentials from agents. Credentials
// picks them out of the config, a Masker overwrites them in answers, and HoldsMask
// recognises such a mask when an agent sends it back.
package redact

import (
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	lru "github.com/hashicorp/golang-lru/v2"
)

const mask = "[redacted]"

// cachedCallers is how many credentials WithCredential remembers.
const cachedCallers = 1024

// fieldsLimit is the most bytes that Header and Query return, except to an approver.
const fieldsLimit = 16 << 10

// Options say what to mask beyond the built-in rules.
type Options struct {
	Secrets  []string // those under 4 bytes are ignored
	Emails   bool
	Phones   bool
	Patterns []*Pattern
}

// A Redactor masks secrets. It is immutable and safe for concurrent use.
type Redactor struct {
	parent  *Redactor // the Redactor that With was called on, whose secrets are masked too
	needles []needle
	// shortest is the length of the shortest text that can match one of these needles or one
	// of the parent's. Shorter texts are not searched.
	shortest int
	emails   bool
	phones   bool
	patterns []*Pattern
	view     view
	// trusted is set in the views that show payments. It lacks the secrets that were added later.
	trusted *Redactor

	// callers caches the results of WithCredential. It is nil unless New made the Redactor.
	callers *lru.Cache[string, *Redactor]
}

// New returns a Redactor.
func New(o Options) *Redactor {
	needles := needlesFor(o.Secrets)
	callers, _ := lru.New[string, *Redactor](cachedCallers) // fails only for a size below one
	return &Redactor{needles: needles, shortest: shortest(needles, longPart), emails: o.Emails, phones: o.Phones, patterns: o.Patterns, callers: callers}
}

// WithCredential is With for a secret that many calls carry, such as an agent's token. It
// caches the result.
func (r *Redactor) WithCredential(token string) *Redactor {
	if r.callers == nil || len(token) > maxLength/2 {
		return r.With(token)
	}
	if cached, ok := r.callers.Get(token); ok {
		return cached
	}
	token = strings.Clone(token) // or the cache could keep a whole request in memory
	with := r.With(token)
	r.callers.Add(token, with)
	return with
}

// With returns a Redactor that also knows secrets. Its cost does not depend on
// what r knows.
func (r *Redactor) With(secrets ...string) *Redactor {
	if r.view.showsPayments() {
		secrets = slices.DeleteFunc(slices.Clone(secrets), couldHidePayment)
	}
	needles := needlesFor(secrets)
	if len(needles) == 0 {
		return r
	}
	return &Redactor{parent: r, needles: needles, shortest: shortest(needles, r.shortest), emails: r.emails, phones: r.phones, patterns: r.patterns, view: r.view, trusted: r.trusted}
}

// Text masks the secrets in free text, such as an error message, URL or path.
func (r *Redactor) Text(s string) string {
	sc := scanner{r: r, text: s}
	sc.scan()
	return sc.masked(len(s))
}

// Header returns h as a JSON object with sorted lower-case names, or nil if h
// is empty. A repeated header is an array. It also masks the headers in names.
func (r *Redactor) Header(h http.Header, names []string) jsontext.Value {
	if len(h) == 0 {
		return nil
	}
	fields := make([]field, 0, len(h))
	for name, values := range h {
		fields = append(fields, field{name: strings.ToLower(name), values: values, hidden: listed(names, name)})
	}
	slices.SortFunc(fields, func(a, b field) int { return strings.Compare(a.name, b.name) })
	return r.renderFields(fields)
}

// Query returns a raw query as a JSON object, or nil if it is empty. A repeated
// parameter is an array. It also masks the parameters in names.
func (r *Redactor) Query(raw string, names []string) jsontext.Value {
	fields := queryFields(r.maskKnown(raw), names, r.view.unlessWhole(maxFields))
	if len(fields) == 0 {
		return nil
	}
	return r.renderFields(fields)
}

func (r *Redactor) renderFields(fields []field) jsontext.Value {
	limit := r.view.unlessWhole(fieldsLimit)
	t := newTree(limit)
	defer t.release()
	t.addFields(fields)
	return r.render(t, nil, limit)
}

// maskKnown masks only the known secrets. Text goes through it before it is split into fields,
// because a secret may contain the separator.
func (r *Redactor) maskKnown(s string) string {
	sc := scanner{r: r, text: s}
	sc.known()
	return sc.masked(len(s))
}

// splitsKnown reports whether reading s as JSON would split up a known secret, which is itself JSON.
func (r *Redactor) splitsKnown(s string) bool {
	for at := r; at != nil; at = at.parent {
		if slices.ContainsFunc(at.needles, func(n needle) bool { return strings.Contains(n.secret, `"`) }) {
			return strings.Count(r.maskKnown(s), `"`) != strings.Count(s, `"`)
		}
	}
	return false
}

func listed(names []string, name string) bool {
	return slices.ContainsFunc(names, func(n string) bool { return n == "*" || strings.EqualFold(n, name) })
}
