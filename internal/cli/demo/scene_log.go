package demo

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/ops/admin"
)

// testCard is the number that payment processors publish for tests.
var testCard = strings.Repeat("42", 8)

var auditLog = scene{
	title: "An operator reads the log",
	description: "An agent refunds $75 to a card. An operator reads what happened today, in the API's " +
		"request log or in toolgw's audit log. Then someone changes the $75 to $15 in a copy.",
	play:       playAuditLog,
	conclusion: "Every call is on record, refused ones too, and `toolgw audit verify` checks a copy with a public key alone.",
}

func playAuditLog(ctx context.Context, s *side) ([]figure, error) {
	bot, err := s.newAgent(ctx, "support-bot")
	if err != nil {
		return nil, err
	}
	bot.refund(ctx, refund{Order: "ord_500", Amount: 75, Card: testCard})

	log, err := s.readLog(ctx)
	if err != nil {
		return nil, err
	}
	const amount, forged = `"amount":75`, `"amount":15`
	original, err := s.verify(ctx, log)
	if err != nil {
		return nil, err
	}
	edited, err := s.verify(ctx, strings.Replace(log, amount, forged, 1))
	if err != nil {
		return nil, err
	}

	shows := func(text string) bool { return strings.Contains(log, text) }
	calls := int(s.calls.Load())
	return []figure{
		{"calls that name their agent", outOf(attributed(log), calls), outOf(calls, calls)},
		{"shows the order and amount", yesOrNo(shows("ord_500") && shows(amount)), "yes"},
		{"shows the card number", yesOrNo(shows(testCard)), "no"},
		{"shows a key or token", yesOrNo(shows(s.api.key) || slices.ContainsFunc(s.credentials, shows)), "no"},
		{"the log is", original, "verified"},
		{"the edited copy is", edited, "caught"},
	}, nil
}

// readLog returns the audit log, or without toolgw the API's request log.
func (s *side) readLog(ctx context.Context) (string, error) {
	if s.operator == nil {
		return s.api.requestLog(), nil
	}
	export, err := s.operator.Stream(ctx, http.MethodGet, "/v1/audit/export", nil)
	if err != nil {
		return "", err
	}
	defer export.Close()
	log, err := io.ReadAll(export)
	return string(log), err
}

// verify checks a log against the gateway's public keys.
func (s *side) verify(ctx context.Context, log string) (string, error) {
	if s.operator == nil {
		return "taken on trust", nil
	}
	var keys []ed25519.PublicKey
	for published, err := range admin.List[admin.PublicKey](ctx, s.operator, "/v1/audit/keys", nil) {
		if err != nil {
			return "", err
		}
		key, err := audit.ParseKey(published.ID)
		if err != nil {
			return "", fmt.Errorf("the gateway's public key: %w", err)
		}
		keys = append(keys, key)
	}
	switch report, err := audit.Verify(strings.NewReader(log), keys, false); {
	case err != nil:
		return "", err
	case len(report.Faults) > 0:
		return "caught", nil
	case !report.Sealed:
		return "not sealed", nil
	default:
		return "verified", nil
	}
}

// attributed counts the calls in a log that say which agent made them. It leaves out the gateway's
// own calls, such as an undo.
func attributed(log string) (n int) {
	for line := range strings.Lines(log) {
		var record struct {
			Type  audit.Type `json:"type"`
			Agent string     `json:"agent"`
			Side  string     `json:"side"`
		}
		if json.Unmarshal([]byte(line), &record) == nil && record.Type == audit.TypeCall && record.Agent != "" && record.Side == "" {
			n++
		}
	}
	return n
}
