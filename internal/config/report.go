package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const maxShown = 20

// report gathers what is wrong with one config. A message says where a value is
// and what it should be, and does not repeat it: a value of any key may be a
// secret in the wrong place.
type report struct {
	file     string
	problems []problem
	warnings []string
	// settled holds the paths that have an error, or under which nothing could
	// be read. More errors about them would only be echoes of the first.
	settled map[string]bool
	sources Sources
}

type problem struct {
	at      origin
	message string
}

func newReport(file string) *report {
	return &report{file: file, settled: map[string]bool{}, sources: Sources{}}
}

// fail records an error, unless the value or one that holds it already has one.
func (r *report) fail(at origin, format string, args ...any) {
	for path := at.path; path != ""; path = path[:max(strings.LastIndexAny(path, ".["), 0)] {
		if r.settled[path] {
			return
		}
	}
	r.settled[at.path] = true
	r.add(at, format, args...)
}

// add records an error that hides no other.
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

// err returns the errors one a line, in the file's order. A mistake in an anchor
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
