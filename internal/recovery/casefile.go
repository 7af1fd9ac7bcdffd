package recovery

import (
	"context"
	"errors"
	"time"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
)

// maxCaseFile bounds a case file, which has to be in memory to be signed.
const maxCaseFile = 128 << 20

// ErrTooLarge means that a case file would be over maxCaseFile.
var ErrTooLarge = errors.New("this run's case file is over 128 MiB, and too large to sign; export the whole audit log instead")

// CaseFile is all that is on record of one run, redacted. Each list comes oldest first.
type CaseFile struct {
	Journal
	// Calls are the run's calls and refusals, and the side calls that the gateway made about them.
	Calls     []audit.Record `json:"calls"`
	Approvals []CaseApproval `json:"approvals"`
	// Operations are what operators, rules and verify did about the run, or were refused.
	Operations []audit.Record `json:"operations"`
	// Policies has the text of each version of the policy that the calls and the approvals name.
	Policies map[string]string `json:"policies"`
	// Missing has a sentence for each reason to think that more happened than the file shows.
	Missing []string `json:"missing,omitempty"`
}

// CaseApproval is a request that the run waited for, with what its approvers were shown.
type CaseApproval struct {
	approval.Request
	approval.Content
	// Shared is set if an equal call outside the run made the request or used it. What would identify
	// that call is left out.
	Shared bool `json:"shared,omitzero"`
}

// FindPolicy returns the text of a version of the policy, or "" if it is not kept.
type FindPolicy func(ctx context.Context, version string) (string, error)

// CaseFile returns a run's case file. name is the run's id as it is shown.
func (rs *Runs) CaseFile(ctx context.Context, run, name string, findPolicy FindPolicy) (CaseFile, error) {
	c := &caseFiler{
		runs: rs, run: run, findPolicy: findPolicy, room: maxCaseFile, records: map[string]audit.Record{},
		file: CaseFile{Journal: Journal{ID: name, Time: time.Now().UTC()}, Policies: map[string]string{}},
	}
	// Each part is found by the ids in the parts before it.
	for _, add := range []func(context.Context) error{c.addCalls, c.addApprovals, c.addRelated, c.addPolicies} {
		if err := add(ctx); err != nil {
			return CaseFile{}, err
		}
	}
	if len(c.file.Steps)+len(c.file.Approvals)+len(c.file.Launches) == 0 {
		return CaseFile{}, ErrNoSteps
	}
	for _, r := range c.sortedRecords() {
		if r.Operation != nil {
			c.file.Operations = append(c.file.Operations, r)
		} else {
			c.file.Calls = append(c.file.Calls, r)
		}
	}
	return c.file, nil
}
