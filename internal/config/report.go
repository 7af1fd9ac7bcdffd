package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const maxShown = 20

// report collects the errors and warnings about one file, each with its position.
// Loading goes on after an error, so that the user sees all of them at once.
//
// A message says where a value is and what it should be. It never repeats the value,
// because the value of any key may be a secret in the wrong place.
type report struct {
	file     string
	problems []problem
	warnings []string
	// failed holds the paths of the keys that have an error already. Further errors
	// about such a key, or about a key below it, would only follow from the first.
	failed map[string]bool
}

type problem struct {
	at      origin
	message string
}

func newReport(file string) *report {
	return &report{file: file, failed: map[string]bool{}}
}

// fail records an error, unless the key or one of its parents already has one.
func (r *report) fail(at origin, format string, args ...any) {
	for path := at.path; path != ""; path = path[:max(strings.LastIndexAny(path, ".["), 0)] {
		if r.failed[path] {
			return
		}
	}
	r.failed[at.path] = true
	r.add(at, format, args...)
}

// failIfSet records the same error for each of the keys that the file sets.
func (r *report) failIfSet(message string, keys ...origin) {
	for _, key := range keys {
		if key.set {
			r.fail(key, "%s", message)
		}
	}
}

// exactlyOne requires that the file sets exactly one of a mapping's keys. A key that
// was reported as misspelt counts as set.
func (r *report) exactlyOne(parent origin, names string, keys ...origin) {
	count := 0
	for _, k := range keys {
		if k.set || r.failed[k.path] {
			count++
		}
	}
	if count != 1 {
		r.fail(parent, "needs exactly one of %s", names)
	}
}

// add records an error unconditionally. Unlike fail, it suppresses no later error.
func (r *report) add(at origin, format string, args ...any) {
	r.problems = append(r.problems, problem{at, fmt.Sprintf(format, args...)})
}

func (r *report) warn(at origin, message string) {
	r.warnings = append(r.warnings, r.format(problem{at, message}))
}

func (r *report) format(p problem) string {
	var b strings.Builder
	if p.at.line > 0 && r.file != "" {
		fmt.Fprintf(&b, "%s:%d:%d: ", r.file, p.at.line, p.at.column)
	}
	if p.at.path != "" {
		b.WriteString(p.at.path + ": ")
	}
	return b.String() + p.message
}

// err returns the errors, one per line, in the file's order. A mistake in an anchor
// is shown once, however often the anchor is used.
func (r *report) err() error {
	if len(r.problems) == 0 {
		return nil
	}
	slices.SortStableFunc(r.problems, func(a, b problem) int {
		return cmp.Or(cmp.Compare(a.at.line, b.at.line), cmp.Compare(a.at.column, b.at.column), cmp.Compare(a.message, b.message))
	})
	r.problems = slices.CompactFunc(r.problems, func(a, b problem) bool {
		return a.at.set && a.at.line > 0 && a.at.position == b.at.position && a.message == b.message
	})
	var lines []string
	for _, p := range r.problems[:min(len(r.problems), maxShown)] {
		lines = append(lines, r.format(p))
	}
	if more := len(r.problems) - maxShown; more > 0 {
		lines = append(lines, fmt.Sprintf("%s: and %d more", r.file, more))
	}
	return errors.New(strings.Join(lines, "\n"))
}
