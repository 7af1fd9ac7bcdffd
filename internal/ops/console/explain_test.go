package console

import (
	"testing"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/ops/admin"
)

func TestALostCallIsNotCreditedWithTheSuccessOfALaterOne(t *testing.T) {
	lost := audit.Record{Type: audit.TypeCall, Call: &audit.Call{Decision: string(call.OutcomeUnknown), Attempts: 1, Outcome: call.Done}}
	for settledBy, want := range map[string]string{
		"kim": "The gateway tried once. It succeeded.",
		"":    "A later call has sent its action again. It succeeded.",
	} {
		if got := explainDelivery(admin.CallDetail{Record: lost, RecordedOutcome: call.Unknown, SettledBy: settledBy}); got != want {
			t.Errorf("settled by %q: got %q, want %q", settledBy, got, want)
		}
	}
}
