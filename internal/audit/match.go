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

// maxSegments is how many segments of a path the index is asked about.
const maxSegments = 6

// matcher is what a query asks of the index, and of each line before that is decoded. The zero matcher
// matches every line.
type matcher struct {
	// clauses are met by the batches that may hold the query's calls. gaps are met by those that may hold such
	// calls among values that are not indexed.
	clauses, gaps []clause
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
		m.digest, m.clauses, m.gaps = hasher.Digest(terms.Content, m.value), valueClauses(hasher, m.value), []clause{term(terms.Gap, nil)}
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
		m.clauses, m.gaps, m.names = append(m.clauses, c), append(m.gaps, c), append(m.names, name)
	}
	return m, nil
}

// valueClauses returns the clauses for a query's value. One that begins with a slash may be a call's whole path.
func valueClauses(hasher *terms.Hasher, value []byte) (clauses []clause) {
	whole := hasher.Digest(terms.Content, value).Term()
	if value[0] == '/' {
		for segment := range terms.Segments(value) {
			clauses = append(clauses, clause{whole, hasher.Digest(terms.Content, segment).Term()})
		}
	}
	if len(clauses) == 0 {
		return []clause{{whole, hasher.Digest(terms.ID, value).Term()}}
	}
	// The last segments are the most telling.
	return clauses[max(0, len(clauses)-maxSegments):]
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

// has reports whether a value is in a record or in its Uncut.
func (r Record) has(value string) bool {
	var reader terms.Reader
	found := fieldWith(&reader, Encode(r), value) != ""
	for _, payload := range r.Uncut {
		if !found && terms.MayHold(payload, []byte(value)) {
			reader.Payload(payload, func(_ terms.Kind, text []byte) { found = found || string(text) == value })
		}
	}
	return found
}

func fieldWith(reader *terms.Reader, line []byte, value string) (field string) {
	reader.Line(line, func(kind terms.Kind, text []byte) {
		if field == "" && (kind == terms.Content || kind == terms.ID || kind == terms.Path) && string(text) == value {
			field = reader.Field()
		}
	})
	return field
}
