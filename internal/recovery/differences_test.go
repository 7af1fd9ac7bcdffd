package recovery

import (
	"fmt"
	"strings"
	"testing"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/redact"
)

func TestDifferencesBetweenRecords(t *testing.T) {
	redactor := redact.New(redact.Options{})
	// record shortens arguments to about limit bytes, as the audit log does.
	record := func(args string, limit int) *audit.Call {
		return &audit.Call{Method: "POST", Path: "/pay", Args: redactor.Body("application/json", []byte(args), nil, limit)}
	}
	whole := func(args string) *audit.Call { return record(args, 16<<10) }
	prompt := func(text string) *audit.Call {
		r := whole(`{"messages":[{"content":"` + text + `"}]}`)
		r.Kind = audit.KindModel
		return r
	}
	long, list := strings.Repeat("é word", 200), strings.Repeat(`"an item of a list",`, 200)
	const cutAndEqual, cut = "The records are cut short, and the parts that they have are equal.", "The records are cut short, so more may differ."
	for name, c := range map[string]struct {
		earlier, now *audit.Call
		want         string
	}{
		"a value":        {whole(`{"n":1,"memo":"Claim 1"}`), whole(`{"memo":"For claim 1.","n":1}`), `args.memo "Claim 1" "For claim 1."|`},
		"nested":         {whole(`{"a":[{"n":9007199254740993}],"b":1}`), whole(`{"a":[{"n":9007199254740992},2]}`), `args.a[0].n 9007199254740993 9007199254740992|args.a[1]  2|args.b 1 |`},
		"too many":       {whole(`[1,1,1,1,1,1,1]`), whole(`[2,2,2,2,2,2,2]`), `args[0] 1 2|args[1] 1 2|args[2] 1 2|args[3] 1 2|args[4] 1 2|Differences that are not listed: 2.`},
		"a long text":    {whole(`"` + long + `400"`), whole(`"` + long + `900"`), `args …rdé wordé wordé wordé word400" …rdé wordé wordé wordé word900"|`},
		"a secret":       {whole(`{"password":"one"}`), whole(`{"password":"two"}`), "The records of the two calls are equal. A masked value, a header or a credential may differ."},
		"a cut text":     {record(`{"a":"`+long+`1"}`, 300), record(`{"a":"`+long+`22"}`, 600), cutAndEqual},
		"a cut list":     {record(`[`+list+`1]`, 300), whole(`[` + list + `2]`), cutAndEqual},
		"beside a cut":   {record(`{"n":1,"a":"`+long+`"}`, 300), whole(`{"n":2,"a":"` + long + `"}`), "args.n 1 2|" + cut},
		"a prompt":       {prompt("It is 10:15. Pay 4."), prompt("It is 11:20. Pay 5."), `args.messages[0].content "It is <time>. Pay 4." "It is <time>. Pay 5."|`},
		"path and query": {&audit.Call{Path: "/a"}, &audit.Call{Path: "/b", Query: []byte(`{"page":"2"}`)}, `path "/a" "/b"|query.page  "2"|`},
		"another tool":   {&audit.Call{Upstream: "api", Tool: "pay"}, &audit.Call{Upstream: "api", Tool: "mail"}, `call "api pay" "api mail"|`},
	} {
		found := compareCalls(c.earlier, c.now)
		var got strings.Builder
		for _, d := range found.differences {
			fmt.Fprintf(&got, "%s %s %s|", d.Field, d.Earlier, d.Now)
		}
		if got.WriteString(noteOn(found, &step{facts: facts{outcome: call.Done}})); got.String() != c.want {
			t.Errorf("%s:\ngot  %s\nwant %s", name, &got, c.want)
		}
	}
}
