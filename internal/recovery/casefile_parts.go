package recovery

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
)

// caseFiler puts one case file together.
type caseFiler struct {
	runs       *Runs
	run        string
	findPolicy FindPolicy
	file       CaseFile
	// records are those found so far, by their ids.
	records map[string]audit.Record
	// room is how many more bytes the file may hold.
	room int
}

// charge takes the size of a part from the file's room.
func charge[T any](c *caseFiler, part T) error {
	text, err := json.Marshal(part, httpio.Lenient)
	if c.room -= len(text); c.room < 0 {
		return ErrTooLarge
	}
	return err
}

func (c *caseFiler) lacks(why string) {
	if why != "" && !slices.Contains(c.file.Missing, why) {
		c.file.Missing = append(c.file.Missing, why)
	}
}

// addRecord adds a record, unless the file has it, or has the call that it is the intent of.
func (c *caseFiler) addRecord(r audit.Record) error {
	if known, found := c.records[r.ID]; found && known.Type != audit.TypeIntent {
		return nil
	}
	if r.Call != nil && r.StoreTime == 0 {
		c.lacks("an earlier version of toolgw recorded a part of the run, and what operators did then is only in the audit log")
	}
	c.records[r.ID] = r
	return charge(c, r)
}

func (c *caseFiler) sortedRecords() []audit.Record {
	return slices.SortedFunc(maps.Values(c.records), func(a, b audit.Record) int {
		return cmp.Or(a.Began().Compare(b.Began()), cmp.Compare(a.ID, b.ID))
	})
}

// addCalls adds the run's own calls, and the launches and steps that they make up.
func (c *caseFiler) addCalls(ctx context.Context) error {
	h, err := c.runs.ungrouped(ctx, Scope{Run: c.run})
	if err != nil {
		return err
	}
	c.lacks(h.missing)
	for calls := range slices.Chunk(h.steps, c.runs.recordsAtOnce()) {
		records, err := c.runs.records(ctx, calls)
		for _, r := range records {
			err = cmp.Or(err, c.addRecord(r))
		}
		if err != nil {
			return err
		}
	}
	c.file.Launches, err = launchesOf(ctx, c.runs, c.run, h.steps)
	if err := cmp.Or(err, charge(c, c.file.Launches)); err != nil {
		return err
	}
	all, _ := withoutTraces(group(h.steps)) // the file has their records
	if c.file.RunStatus, err = statusOfRun(ctx, c.runs, c.run, c.file.ID, all); err != nil {
		return err
	}
	for steps := range slices.Chunk(all, pageSize) {
		current, err := bringUpToDate(ctx, c.runs, steps)
		page := showAll(current, c.records)
		markLive(page, c.file.Launches)
		for _, s := range page {
			c.file.Steps, err = append(c.file.Steps, s.JournalStep), cmp.Or(err, charge(c, s.JournalStep))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// addApprovals adds the requests that the calls name. It also adds those that the run is known to
// have waited for, because a call whose gateway died while it waited has left no record.
func (c *caseFiler) addApprovals(ctx context.Context) error {
	ids, err := c.runs.Approvals.AwaitedBy(ctx, c.runs.Journal.Name(c.run))
	if err != nil {
		return err
	}
	for _, r := range c.records {
		if r.Approval != "" {
			ids[r.Approval] = true
		}
	}
	for _, id := range slices.Sorted(maps.Keys(ids)) {
		request, content, err := c.runs.Approvals.Find(ctx, id)
		if errors.Is(err, approval.ErrNotFound) {
			c.lacks("the request for approval " + id + " is no longer kept")
			continue
		}
		shown := c.withoutOthers(CaseApproval{Request: request, Content: content})
		if err := cmp.Or(err, charge(c, shown)); err != nil {
			return err
		}
		c.file.Approvals = append(c.file.Approvals, shown)
	}
	slices.SortStableFunc(c.file.Approvals, func(a, b CaseApproval) int { return a.Created.Compare(b.Created) })
	return nil
}

// withoutOthers leaves out of a request what it says about another run.
func (c *caseFiler) withoutOthers(a CaseApproval) CaseApproval {
	if _, own := c.records[a.CallID]; !own && a.Run != c.file.ID {
		a.Shared, a.Run, a.CallID, a.AgentReason = true, "", "", ""
	}
	if a.Action != "" && !slices.ContainsFunc(c.file.Steps, func(s JournalStep) bool { return s.ID == a.Action }) {
		a.Shared, a.Action = true, ""
	}
	return a
}

// addRelated adds the operations and side calls that concern the run, one of its approvals, or one
// of its calls. An undo is a write itself, which an operator may have had to resolve.
func (c *caseFiler) addRelated(ctx context.Context) error {
	subjects := []string{"run " + c.run}
	for _, a := range c.file.Approvals {
		subjects = append(subjects, a.ID, a.CallID)
	}
	for _, r := range c.records {
		subjects = append(subjects, subjectsOf(r)...)
	}
	for asked := map[string]bool{"": true}; len(subjects) > 0; subjects = subjects[1:] {
		if asked[subjects[0]] {
			continue
		}
		asked[subjects[0]] = true
		for r, err := range c.runs.Audit.About(ctx, subjects[0]) {
			// A call may be the retry of an action of another run, whose side calls name that run.
			if err == nil && (r.Call == nil || r.Run == "" || r.Run == c.file.ID) {
				subjects, err = append(subjects, subjectsOf(r)...), c.addRecord(r)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// subjectsOf returns the ids by which other records can refer to a call. None refers to a read that
// was simply sent. A refused call may have been refused because of what its watch found.
func subjectsOf(r audit.Record) []string {
	if r.Call == nil || r.Action == "" && r.Approval == "" && r.Attempts > 0 {
		return nil
	}
	return []string{r.ID, r.Action}
}

func (c *caseFiler) addPolicies(ctx context.Context) error {
	var versions []string
	for _, r := range c.records {
		if r.Call != nil {
			versions = append(versions, r.PolicyVersion)
		}
	}
	for _, a := range c.file.Approvals {
		versions = append(versions, a.PolicyVersion)
	}
	slices.Sort(versions)
	for _, version := range slices.Compact(versions) {
		if version == "" { // a request of format 1
			continue
		}
		text, err := c.findPolicy(ctx, version)
		if err := cmp.Or(err, charge(c, text)); err != nil {
			return err
		}
		if text == "" {
			c.lacks("the text of the policy " + version + " is no longer kept")
		} else {
			c.file.Policies[version] = text
		}
	}
	return nil
}
