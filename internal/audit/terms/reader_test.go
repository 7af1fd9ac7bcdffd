package terms

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgw/toolgw/internal/redact"
)

// values returns each value of a line as "KIND FIELD=TEXT".
func values(t testing.TB, line string) (found []string) {
	var r Reader
	r.Line([]byte(line), func(kind Kind, text []byte) {
		found = append(found, fmt.Sprintf("%c %s=%s", kind, r.Field(), text))
		if !MayHold([]byte(line), text) {
			t.Errorf("MayHold denies that %s has %q", line, text)
		}
	})
	return found
}

var lines = map[string][]string{
	`{"id":"c1","agent":"bot","user":"ann","run":"r","upstream":"pay","tool":"refund","action":"c0","method":"GET","rule":"x"}`: {
		"i id=c1", "a agent=bot", "u user=ann", "r run=r", "s upstream=pay", "t tool=refund", "x action=c0",
	},
	`{"id":"c1","action":"c1","user":"","approval_id":"ap_1"}`: {"i id=c1", "c approval_id=ap_1"},
	`{"path":"/orders//a%2Fb%20c/100%/[redacted]"}`:            {"c path=orders", "c path=a/b c", "c path=100%"},
	`{"path":"/orders/7"}`:                                     {"c path=orders", "c path=7", "p path=/orders/7"},
	`{"path":""}`:                                              nil,
	`{"query":{"id":"7","tag":["a","b"]}}`:                     {"c query.id=7", "c query.tag.0=a", "c query.tag.1=b"},
	`{"headers":{"accept":["a","b"],"idempotency-key":"\"k1\""},"idempotency_key":"k2"}`: {
		"c headers.idempotency-key=k1", "c idempotency_key=k2",
	},
	`{"args":{"a":[{"b":-17}],"a":true,"c":null,"d":"é\n\u00e9\"","e":{}},"result":7}`: {"c args.a.0.b=-17", "c args.d=é\né\"", "c result=7"},
	`{"args":[40.50,15.0,100,1.0e10]}`:                                                 {"c args.0=40.50", "c args.0=40.5", "c args.1=15.0", "c args.1=15", "c args.2=100", "c args.3=1.0e10"},
	`{"result":{"content":[{"text":" {\"id\":\"re_1\",\"in\":\"[8]\"}"}]}}`: {
		`c result.content.0.text= {"id":"re_1","in":"[8]"}`, "c result.content.0.text.id=re_1", "c result.content.0.text.in=[8]", "c result.content.0.text.in.0=8",
	},
	`{"args":"{\"order\":\"ord_1\",\"amount\":42[cut from 70000 bytes]","result":"ok"}`:                                        {"c args.order=ord_1", "c result=ok"},
	`{"args":"{\"order\":\"ord_1…[9 more bytes]"}`:                                                                             nil,
	`{"args":["[redacted]","[redacted]4242","Bearer [redacted]","[3 more items]","[upload, 5 bytes]","[as in call_1]","[x]"]}`: {"c args.6=[x]"},
	`{"args":["` + strings.Repeat("a", MaxValue) + `","` + strings.Repeat("b", MaxValue+1) + `"]}`:                             {"c args.0=" + strings.Repeat("a", MaxValue)},
}

func TestTheValuesOfALine(t *testing.T) {
	t.Parallel()
	for line, want := range lines {
		if diff := cmp.Diff(want, values(t, line)); diff != "" {
			t.Errorf("%s: -want +got:\n%s", line, diff)
		}
	}
}

func TestNoNoteOfRedactionIsAValue(t *testing.T) {
	t.Parallel()
	many := strings.Repeat(`"x",`, 500)
	for body, paths := range map[string][][]string{
		`{"password":"hunter2-hunter2"}`: nil, "\x00\x01": nil, `<a>1</a>`: {{"a"}}, `["x","y`: nil, `[` + many + `"x"]`: nil,
		`{"a":"` + strings.Repeat("long ", 100) + `"}`: nil, strings.Repeat("[", 20000): nil,
	} {
		redacted := redact.New(redact.Options{}).Body("", []byte(body), paths, 128)
		if !strings.Contains(string(redacted), `"[`) && !strings.Contains(string(redacted), "…[") {
			t.Errorf("%.40q has no note: %s", body, redacted)
		}
		new(Reader).Payload(redacted, func(_ Kind, text []byte) {
			if string(text) != "x" {
				t.Errorf("%s has the value %q", redacted, text)
			}
		})
	}
}

func FuzzLine(f *testing.F) {
	for line := range lines {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) { values(t, strings.ToValidUTF8(line, "?")) })
}
