package pipeline

import (
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/audit"
)

// maxUncutIntent bounds each uncut part that is stored with a pending action.
const maxUncutIntent = 256 << 10

// storedIntent is what a pending action holds. The uncut parts are there so that a search finds the
// call by what its record leaves out, while it is open and even if its gateway dies.
type storedIntent struct {
	audit.Record
	UncutQuery jsontext.Value `json:"uncut_query"`
	UncutArgs  jsontext.Value `json:"uncut_args"`
}

// intent returns the storedIntent that stands for the call if its gateway dies.
func (r *recorder) intent() []byte {
	entry := *r.request()
	entry.Approval, entry.Delivery, entry.PolicyVersion = r.approvalID, r.delivery.id(nil), r.policyVersion
	record := audit.Encode(audit.Record{ID: r.call.ID, Type: audit.TypeIntent, Time: r.call.Time.UTC(), Call: &entry})
	return withUncut(withUncut(record, "uncut_query", r.uncutQuery), "uncut_args", r.uncutArgs)
}

// withUncut adds a member to an encoded record, unless its value is nil or too large.
func withUncut(record []byte, name string, uncut jsontext.Value) []byte {
	if uncut == nil || len(uncut) > maxUncutIntent {
		return record
	}
	return fmt.Appendf(record[:len(record)-1], `,%q:%s}`, name, []byte(uncut))
}

// IntentRecord returns the record of an action that is pending or unknown.
func IntentRecord(action idempotency.Action) (audit.Record, error) {
	var stored storedIntent
	if err := json.Unmarshal(action.Intent, &stored, lenient); err != nil {
		return audit.Record{}, fmt.Errorf("the intent of %s: %w", action.ID, err)
	}
	record := stored.Record
	record.Outcome, record.Action, record.ActionKey = action.Outcome, action.ID, action.Key
	record.Uncut = present(stored.UncutQuery, stored.UncutArgs)
	return record, nil
}
