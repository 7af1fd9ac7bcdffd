package audit

import (
	"errors"
	"fmt"
	"slices"

	"github.com/toolgw/toolgw/internal/audit/terms"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// ErrBadValue means that a Query's value is of a kind that is never indexed.
var ErrBadValue = errors.New("that value cannot be searched for")

// matcher is what a query asks of the index, and of each line before that is decoded.
type matcher struct {
	// clauses has the clause of the query's value first, if it has one.
	clauses []clause
	// gap is met by the batches that hold values which are not indexed.
	gap clause
	// names are the texts that the query's filters want.
	names  [][]byte
	value  []byte
	digest terms.Digest // of value
	reader terms.Reader
}

func newMatcher(q Query, keys *keyring.Keyring) (*matcher, error) {
	m, hasher := &matcher{value: []byte(q.Value)}, terms.NewHasher(keys)
	term := func(kind terms.Kind, text []byte) clause { return clause{hasher.Digest(kind, text).Term()} }
	if q.Value != "" {
		if err := terms.Check(m.value); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrBadValue, err)
		}
		m.digest, m.gap = hasher.Digest(terms.Content, m.value), term(terms.Gap, nil)
		m.clauses = append(m.clauses, append(term(terms.ID, m.value), m.digest.Term()))
	}
	for kind, text := range map[terms.Kind]string{
		terms.Action: q.Action, terms.Agent: q.Agent, terms.User: q.User, terms.Run: q.Run, terms.Upstream: q.Upstream, terms.Tool: q.Tool,
	} {
		name := []byte(text)
		if terms.Check(name) != nil { // the index cannot help with this filter
			continue
		}
		c := term(kind, name)
		if kind == terms.Action {
			c = append(c, term(terms.ID, name)...)
		}
		m.clauses, m.names = append(m.clauses, c), append(m.names, name)
	}
	return m, nil
}

// matches reports whether a line has the query's value, in itself or among the digests of what was cut from it.
// It also rules out most lines that the query's filters would.
func (m *matcher) matches(line []byte, cut []terms.Digest) bool {
	if slices.ContainsFunc(m.names, func(name []byte) bool { return !terms.MayHold(line, name) }) {
		return false
	}
	if len(m.value) == 0 || slices.Contains(cut, m.digest) {
		return true
	}
	return terms.MayHold(line, m.value) && fieldWith(&m.reader, line, string(m.value)) != ""
}

// Match names the first field in which a record has a value, as Query.Value means it: for example id, path,
// idempotency_key or args.items.0.sku. A record that List has found by a value lacks it only if it was in the
// part that audit.max_payload has cut.
func (r Record) Match(value string) (field string, ok bool) {
	field = fieldWith(new(terms.Reader), Encode(r), value)
	return field, field != ""
}

func fieldWith(reader *terms.Reader, line []byte, value string) (field string) {
	reader.Line(line, func(kind terms.Kind, text []byte) {
		if field == "" && (kind == terms.Content || kind == terms.ID) && string(text) == value {
			field = reader.Field()
		}
	})
	return field
}
