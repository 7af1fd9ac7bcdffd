package console

import (
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestParseSearch(t *testing.T) {
	for typed, want := range map[string]string{
		``:                                   ``,
		` ord_17 `:                           `search=ord_17`,
		`Ann  Lee tool:billing.refund`:       `search=Ann  Lee&tool=billing.refund`,
		`urn:order:17`:                       `search=urn:order:17`,
		`https://shop.example/a?b=c`:         `search=https://shop.example/a?b=c`,
		`2027-01-01 10:30:00`:                `search=2027-01-01 10:30:00`,
		`'90s`:                               `search='90s`,
		`"user:17"`:                          `search=user:17`,
		`O'Brien 5"`:                         `search=O'Brien 5"`,
		`Agent: bot ord_17`:                  `agent=bot&search=ord_17`,
		`agent:user:17`:                      `agent=user:17`,
		`agent:"my \"best\" bot" run:'a b'`:  `agent=my "best" bot&run=a b`,
		`user: “Ann Lee” "C:\dir"`:           `search=C:\dir&user=Ann Lee`,
		`agent:a⟨U+202E⟩b⟨U+0041⟩`:           "agent=a\u202eb⟨U+0041⟩",
		`decision:Sent`:                      `decision=sent`,
		`decision:Outcome Unknown ord_17`:    `decision=outcome_unknown&search=ord_17`,
		`decision:in progress, key reused`:   `decision=in_progress,key_reused`,
		`decision:denied decision:"revoked"`: `decision=denied,revoked`,
		`decision:Duplicates stopped`:        `group=duplicate`,
		`decision:duplicate`:                 `decision=duplicate`,
		`group:Held or queued outcome:DONE`:  `group=held&outcome=done`,
		`outcome:not run`:                    `outcome=not_run`,
		`outcome:done run`:                   `outcome=done&search=run`,
		`since:2027-01-01T10:00:00Z ord_17`:  `search=ord_17&since=2027-01-01T10:00:00Z`,
		`agent:`:                             `error: there is no value after agent:`,
		`agent: tool:refund`:                 `error: there is no value after agent:`,
		`agent:a agent:b`:                    `error: a search takes only one agent`,
		`agent:"my bot`:                      `error: a quote is not closed: end the value with ", and put a space before the next term`,
		`""`:                                 `error: there is nothing between the quotes`,
		`ord_17 since:1h ord_18`:             `error: search for one value at a time, not for both "ord_17" and "ord_18"`,
	} {
		query, err := parseSearch(typed)
		got, _ := url.QueryUnescape(query.Encode())
		if err != nil {
			got = "error: " + err.Error()
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", typed, got, want)
		}
	}
}

// A link must find its name, and so must the text that the search box then shows.
func FuzzAnyNameCanBeSearchedFor(f *testing.F) {
	for _, name := range []string{"bot", "my bot", `"`, `a\`, `'a'`, "“a”", "tool:x", "tool:", "a\u202e\tb", "⟨U+202E⟩", "\\\u200b", "a \\\u200b", " "} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if name == "" || !utf8.ValidString(name) {
			return
		}
		for field, parameter := range map[string]string{"agent": "agent", "": valueParameter} {
			linked := formatTerm(field, name)
			for _, typed := range []string{linked, strings.TrimSpace(string(visible([]byte(linked))))} {
				if query, err := parseSearch(typed); err != nil || len(query) != 1 || query.Get(parameter) != name {
					t.Errorf("%s: got %q and the error %v, want %q", typed, query, err, name)
				}
			}
		}
	})
}
