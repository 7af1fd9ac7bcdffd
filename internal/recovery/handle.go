package recovery

import (
	"cmp"
	"context"
	"regexp"
	"strings"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/redact"
)

// A run's id may hold a secret, and is then partly redacted wherever it is shown. Operators name such a run by its
// handle, which is the keyed digest of the id. No agent is told a handle, so none can give its own run that name.

// handlePrefix is not "run_", with which OpenAI's ids of runs would have the form of a handle. A text of that form
// has to be looked up, so it cannot be revoked while the history is away.
const handlePrefix = "handle_"

var handleForm = regexp.MustCompile(`^` + handlePrefix + `[\w-]{24}$`)

// HandleOf returns the handle of the run with an id.
func HandleOf(j *journal.Journal, run string) string { return handlePrefix + j.Name(run) }

// HandleIfRedacted returns the handle of the run with a journal.Name, or "" if its id can be used as it is shown.
func HandleIfRedacted(name, shown string) string {
	if !redact.Altered([]byte(shown)) {
		return ""
	}
	return handlePrefix + name
}

// RunOfHandle returns the id of the run that a handle stands for. It is zero for any other text.
func RunOfHandle(ctx context.Context, j *journal.Journal, text string) (journal.RunID, error) {
	if !handleForm.MatchString(text) {
		return journal.RunID{}, nil
	}
	return j.RunID(ctx, strings.TrimPrefix(text, handlePrefix))
}

// Handles returns, by the id of a call, the handle of its run if the record shows that run's id partly redacted.
func Handles(ctx context.Context, j *journal.Journal, records []audit.Record) (map[string]string, error) {
	placedBy := func(r audit.Record) string { return cmp.Or(r.About, r.ID) } // a side call is in no journal
	var ids []string
	for _, r := range records {
		if redact.Altered([]byte(r.Run)) {
			ids = append(ids, placedBy(r))
		}
	}
	if ids == nil {
		return nil, nil
	}
	entries, err := j.Find(ctx, ids...)
	byEntry, handles := map[string]string{}, map[string]string{}
	for _, e := range entries {
		byEntry[e.CallID] = handlePrefix + e.Run
	}
	for _, r := range records {
		handles[r.ID] = byEntry[placedBy(r)]
	}
	return handles, err
}
