package pipeline

import (
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/audit"
)

// maxUncutIntent bounds the uncut arguments that are stored with a pending action.
const maxUncutIntent = 256 << 10

// storedIntent is what a pending action holds. UncutArgs is there so that a search finds the call by
// the arguments that its record leaves out, even if its gateway dies.
type storedIntent struct {
	audit.Record
	UncutArgs jsontext.Value `json:"uncut_args"`
}

// intent returns the storedIntent that stands for the call if its gateway dies.
func (r *recorder) intent() []byte {
	entry := *r.request()
	entry.Approval, entry.Delivery, entry.PolicyVersion = r.approvalID, r.delivery.id(nil), r.policyVersion
	record := audit.Encode(audit.Record{ID: r.call.ID, Type: audit.TypeIntent, Time: r.call.Time.UTC(), Call: &entry})
	if r.uncutArgs == nil || len(r.uncutArgs) > maxUncutIntent {
		return record
	}
	return fmt.Appendf(record[:len(record)-1], `,"uncut_args":%s}`, []byte(r.uncutArgs))
}

// IntentRecord returns the record of an action that is pending or unknown.
func IntentRecord(action idempotency.Action) (audit.Record, error) {
	var stored storedIntent
	if err := json.Unmarshal(action.Intent, &stored, lenient); err != nil {
		return audit.Record{}, fmt.Errorf("the intent of %s: %w", action.ID, err)
	}
	record := stored.Record
	record.Outcome, record.Action, record.ActionKey, record.Uncut = action.Outcome, action.ID, action.Key, present(stored.UncutArgs)
	return record, nil
}
