package redact_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/toolgw/toolgw/internal/redact"
)

func masking(t testing.TB, expressions ...string) *redact.Redactor {
	t.Helper()
	var o redact.Options
	for _, text := range expressions {
		p, err := redact.ParsePattern(text)
		if err != nil {
			t.Fatalf("%s %v", text, err)
		}
		o.Patterns = append(o.Patterns, p)
	}
	return redact.New(o)
}

func TestBadPatterns(t *testing.T) {
	for text, want := range map[string]string{
		`EMP-(\d+`: "missing closing )", `(?<=a)b`: "not a regular expression", `a{2000}`: "repeat count",
		`\d*`: "empty", `a|`: "empty", `\b`: "empty", `^$`: "empty", `(x?){3}\b`: "empty", `(?i)`: "empty", `(a*)+`: "empty",
	} {
		if _, err := redact.ParsePattern(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestPatternsMaskEverywhere(t *testing.T) {
	r := masking(t, `(?i)EMP-\d{6}`, `^\d{9}$`)
	body := func(r *redact.Redactor, contentType, text string) string {
		return string(r.Body(contentType, []byte(text), nil, 4096))
	}
	for _, c := range []struct{ got, want string }{
		{r.Text("no emp-123456, or EMP%2D123456, or \\u0045MP-123456"), "no [redacted], or [redacted], or [redacted]"},
		{r.Text("123456789 and 123456789"), "123456789 and 123456789"},
		{r.Text(`Get "http://hr/people/123456789?id=123456789": EOF`), `Get "http://hr/people/[redacted]?id=[redacted]": EOF`},
		{r.Path("/people/123456789/1234567890/EMP-123456.pdf"), "/people/[redacted]/1234567890/[redacted].pdf"},
		{string(r.Query("a=123456789&b=x+EMP%2d123456", nil)), `{"a":"[redacted]","b":"x [redacted]"}`},
		{string(r.Header(http.Header{"X-Id": {"123456789"}}, nil)), `{"x-id":"[redacted]"}`},
		{body(r, "", `{"n":123456789,"EMP-123456":1234,"j":"[123456789]"}`), `{"n":"[redacted]","[redacted]":1234,"j":"[\"[redacted]\"]"}`},
		{body(r, formType, "id=123456789&last=123"), `{"id":"[redacted]","last":"123"}`},
		{body(r.With("a-secret").ForAnswerTo("/tokens"), "", `{"id":"EMP-123456"}`), `{"id":"[redacted]"}`},
		{body(r.ForNotice(), "", `{"payee":"EMP-123456"}`), `{"payee":"[redacted]"}`},
		{body(r.ForApprover(), "", `{"payee":"EMP-123456","amount":123456789,"memo":"EMP-123456"}`), `{"payee":"EMP-123456","amount":123456789,"memo":"[redacted]"}`},
		{r.ForApprover().Path("/accounts/EMP-123456/notes/EMP-123456"), "/accounts/EMP-123456/notes/[redacted]"},
		{r.WithoutPatterns().Text("EMP-123456"), "EMP-123456"},
	} {
		if c.got != c.want {
			t.Errorf("got  %s\nwant %s", c.got, c.want)
		}
	}
}

func TestAnAnchoredPatternMasksAWholeSegmentOrParameter(t *testing.T) {
	r := masking(t, `^[A-Z]{2} \d{6}$`, `^\d\d/\d\d/\d{4}$`, `^\w{6}==$`)
	for text, want := range map[string]string{
		"/staff/AB%20123456/born/02%2F01%2F1970":      "/staff/[redacted]/born/[redacted]",
		"/staff/QUJDRA==/AB%201234567":                "/staff/[redacted]/AB%201234567",
		"http://hr/staff?id=AB+123456&k=QUJDRA%3D%3D": "http://hr/staff?id=[redacted]&k=[redacted]",
	} {
		if got := r.Text(text); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestPatternsHoldWhereverTheCutFalls(t *testing.T) {
	filler := strings.Repeat("and so on ", 500)
	for _, c := range []struct{ pattern, value string }{
		{`EMP-\d{6}`, "EMP-777777 " + filler},
		{`(?s)\bBEGIN 7.*END`, "BEGIN 777 " + filler + "END"},
		{`^\d{9}$`, `{\"a\":\"777777777\",\"b\":[777777777],\"c\":\"` + filler + `\"}`},
	} {
		r := masking(t, c.pattern)
		for limit := 100; limit < 400; limit += 47 { // lead moves the cut through each byte of the value
			for lead := range 130 {
				value := strings.Repeat(" ", lead) + c.value
				got := string(r.Body("", []byte(`{"v":"`+value+`"}`), nil, limit))
				if shown, _, _ := strings.Cut(got, "…"); strings.Contains(shown, "7") {
					t.Fatalf("%s leaves %s", c.pattern, got)
				}
			}
		}
	}
	got := masking(t, `ID \w+ \w+ \w+`).Body("", []byte(`{"v":"the ID abc def gh`), nil, 4096)
	if strings.Contains(string(got), "abc") {
		t.Errorf("a body that breaks off leaves %s", got)
	}
}
