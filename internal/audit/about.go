package audit

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"strings"

	"github.com/toolgw/toolgw/internal/store"
)

// subjectPrefix begins the name of each subject's index.
const subjectPrefix = "audit:about:"

// MovablePointers names the pointers by which records are found, which are history like the records themselves.
func MovablePointers() store.Movable {
	pointers := store.Movable{Indexes: []string{subjectPrefix}}
	for _, t := range []Type{TypeCall, TypeIntent, TypeOperator} {
		pointers.Records = append(pointers.Records, store.RecordKind{Prefix: pointerKey(t, "")})
	}
	return pointers
}

// aboutPage is how many of a subject's pointers are read together.
const aboutPage = 128

// subject returns what About finds a record by, or "" if it does not find it.
func (r Record) subject() string {
	switch {
	case r.Operation != nil:
		return cmp.Or(r.Subject, r.Resolves, r.Target)
	case r.Call != nil:
		return r.About
	default:
		return ""
	}
}

// subjectIndex returns the index that lists the pointers of a subject's records.
func (cs chains) subjectIndex(subject string) string {
	return subjectPrefix + cs.keys.Name("subject", subject)
}

// About lists the operations and the side calls that concern a subject, which is an id, or a kind
// and a name such as "run task-1". A side call may come twice, as its intent and as its record.
// Records of format 1 are not found. An error is the last thing it yields.
func (l *Log) About(ctx context.Context, subject string) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		for m, err := range store.Members(ctx, l.store, l.chains.subjectIndex(subject), store.Page{Limit: aboutPage}) {
			found := map[string]located{}
			t, id, _ := strings.Cut(strings.TrimPrefix(m.Key, pointerPrefix), ":")
			if err == nil {
				err = lookup{l.chains, new(matcher), found}.follow(ctx, Type(t), map[string][]byte{id: m.Value})
			}
			if err != nil {
				yield(Record{}, fmt.Errorf("finding audit records: %w", err))
				return
			}
			if record, kept := found[id]; kept && !yield(record.Record, nil) {
				return
			}
		}
	}
}
