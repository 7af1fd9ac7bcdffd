package demo

import (
	"context"
	"errors"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"
)

// leavesNothing fails the test if it leaves a file or a goroutine behind.
func leavesNothing(t *testing.T) {
	t.Helper()
	dir, running := t.TempDir(), goleak.IgnoreCurrent()
	t.Setenv("TMPDIR", dir)
	t.Cleanup(func() {
		if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
			t.Errorf("left in the temporary folder: %v, %v", left, err)
		}
		goleak.VerifyNone(t, running)
	})
}

// rows returns the label and the two values of each figure in the output.
func rows(output string) (found []string) {
	for _, row := range regexp.MustCompile(`(?m)^   (\S.*?)  +(\S.*?)  +(\S.*)$`).FindAllStringSubmatch(output, -1) {
		found = append(found, strings.Join(row[1:], " | "))
	}
	return found
}

func TestFigures(t *testing.T) {
	leavesNothing(t)
	for _, name := range []string{"CONFIG", "UPSTREAM", "LISTEN", "ADMIN", "ADMIN_LISTEN", "ADMIN_TOKEN", "REDIS", "SECRET"} {
		t.Setenv("TOOLGW_"+name, "not valid")
	}
	var out strings.Builder
	if err := Run(t.Context(), Options{Out: &out, Command: "go run ./cmd/toolgw"}); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}

	want := []string{
		"the model's note at first | Parcel was lost | Parcel was lost",
		"its note after the restart | For a lost parcel | Parcel was lost",
		"calls that reached the model | 2 | 1",
		"the second refund got | 201 created | 201 replayed",
		"refunds paid | 2 ($800) | 1 ($400)",

		"the first call got | no answer | no answer",
		"the retry got | 201 created | 201 replayed",
		"refunds paid | 2 ($80) | 1 ($40)",

		"workers that got a receipt | 8 of 8 | 8 of 8",
		"different receipts | 8 | 1",
		"refunds paid | 8 ($200) | 1 ($25)",

		"refunds paid before | 2 ($180) | 2 ($180)",
		"refunds paid after | 3 ($270) | 0 ($0)",
		"the agent's last call got | 201 created | 403 revoked",
		"another agent's call got | 201 created | 201 created",

		"refunds paid | 5 ($1000) | 2 ($400)",
		"the fifth refund got | 201 created | 429 limit_exceeded",
		"a $30 refund after it got | 201 created | 201 created",

		"sending the changed draft got | 201 created | 428 approval_pending",
		"refunds paid | 1 ($5000) | 0 ($0)",

		"refunds paid | 3 ($210) | 3 ($210)",
		"still paid afterwards | 1 ($70) | 0 ($0)",
		"another agent's refunds | 1 ($20) | 1 ($20)",

		"reads that hit the failing API | 20 | 3",
		"reads that got the last balance | 0 of 20 | 20 of 20",
		"the retry got | 201 created | 409 outcome_unknown",
		"refunds paid | 2 ($120) | 1 ($60)",

		"calls that name their agent | 0 of 57 | 56 of 56",
		"shows the order and amount | yes | yes",
		"shows the card number | yes | no",
		"shows a key or token | yes | no",
		"the log is | taken on trust | verified",
		"the edited copy is | taken on trust | caught",
	}
	if diff := cmp.Diff(want, rows(out.String())); diff != "" {
		t.Errorf("figures (-want +got):\n%s", diff)
	}
	fits := regexp.MustCompile(`^[ -~]{0,80}\n$`)
	for line := range strings.Lines(out.String()) {
		if !fits.MatchString(line) {
			t.Errorf("not plain text of 80 columns: %q", line)
		}
	}
	if !strings.HasSuffix(out.String(), "go run ./cmd/toolgw serve --upstream https://api.example.com\n") {
		t.Errorf("the demo does not end with the next command:\n%s", &out)
	}
}

func TestColorKeepsTheLayout(t *testing.T) {
	var plain, colored strings.Builder
	if err := errors.Join(Run(t.Context(), Options{Out: &plain}), Run(t.Context(), Options{Out: &colored, Color: true})); err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(colored.String(), "\x1b[32m1 ($40)\x1b[0m") {
		t.Errorf("a figure that is as wanted is not green:\n%q", &colored)
	}
	stripped := regexp.MustCompile("\x1b\\[[0-9]+m").ReplaceAllString(colored.String(), "")
	if diff := cmp.Diff(plain.String(), stripped); diff != "" {
		t.Errorf("(-plain +colored):\n%s", diff)
	}
}

func TestFailsIfTheGatewayPaysTwice(t *testing.T) {
	leavesNothing(t)
	keyedOnly := strings.Replace(gatewayConfig, "hold: 20s", "dedupe: {by: key}", 1)
	var out strings.Builder
	err := run(t.Context(), Options{Out: &out}, keyedOnly)

	if want := `scene 2: refunds paid: got "2 ($80)", want "1 ($40)"`; err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %s", err, want)
	}
	if text := out.String(); !strings.Contains(text, "8 ($200)  FAILED") ||
		strings.Contains(text, twins.conclusion) || strings.Contains(text, "Every guarantee held") {
		t.Errorf("the output hides the failure:\n%s", text)
	}
}

func TestFailsWithoutRecovery(t *testing.T) {
	config := strings.NewReplacer("{watch: {request: GET /draft}}", "{}", "undo: {", "# undo: {").Replace(gatewayConfig)
	err := run(t.Context(), Options{Out: io.Discard}, config)
	for _, want := range []string{`scene 6: refunds paid: got "1 ($5000)"`, `scene 7: still paid afterwards: got "3 ($210)"`} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want one with %s", err, want)
		}
	}
}

// watchingWriter calls onText for each line that holds its text.
type watchingWriter struct {
	text   string
	onText func() error
}

func (w watchingWriter) Write(line []byte) (int, error) {
	if strings.Contains(string(line), w.text) {
		return len(line), w.onText()
	}
	return len(line), nil
}

func TestCleansUpWhenInterrupted(t *testing.T) {
	for _, text := range []string{"toolgw demo", lostResponse.title, revocation.title} {
		t.Run(text, func(t *testing.T) {
			leavesNothing(t)
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			err := Run(ctx, Options{Out: watchingWriter{text, func() error { interrupt(); return nil }}})
			if err == nil || err.Error() != "the demo was interrupted" {
				t.Errorf("got %v, want an interruption", err)
			}
		})
	}
}

func TestCleansUpWhenThePipeCloses(t *testing.T) {
	leavesNothing(t)
	err := Run(t.Context(), Options{Out: watchingWriter{twins.title, func() error { return io.ErrClosedPipe }}})
	if !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v, want the write's error", err)
	}
}
