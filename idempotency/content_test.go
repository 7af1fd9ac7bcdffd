package idempotency

import (
	"encoding/hex"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"pgregory.net/rapid"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// Stored actions are found by these. If one changes, a retry that spans an
// upgrade is sent again.
func TestGoldenFingerprints(t *testing.T) {
	for want, c := range map[string]call.Call{
		"25b5bcc25ddf8995a6598cabf4090fc2f7de1a6dbf8f7bf961508eca6518e990": {Method: "POST", Path: "/"},
		"04e4d07b318034e764cb6ec9d9aeb257887321524c6967e0ada2fb27f78c0ee0": {Method: "POST", Path: "/a%2Fb/c", Query: "b=2&a=1&a=x+y"},
		"e928ff48efb98458bf2272879b818882456e60c51d1227d690d4b5c6eca11f40": {Method: "PATCH", Path: "/t", Body: call.Body{Args: []byte(`{"b":[1.50,-2e3,0,true,false,null],"a":{"é":"\n"},"id":9007199254740993}`)}},
		"bacf0096d21aefe4b3d64fe72630d46002c2c73e39dc266ea59146a682790808": {Method: "POST", Path: "/t", Body: call.Body{Bytes: []byte("plain text")}},
	} {
		if got := hex.EncodeToString([]byte(fingerprintOf(&c, config.Paths{}))); got != want {
			t.Errorf("%s %s has the fingerprint %s, want %s", c.Method, c.Path, got, want)
		}
	}
}

// A node is a JSON value: an object, a list, a string, a number or a literal.
type node struct {
	kind     byte
	text     string // a string's, a literal's, or a number's sign and digits
	power    int
	children map[string]*node // a list's go in the order of their names
}

func drawNode(t *rapid.T, depth int, all *[]*node) *node {
	kinds := `"0l{[`
	if depth == 0 {
		kinds = kinds[:3]
	}
	n := &node{kind: rapid.SampledFrom([]byte(kinds)).Draw(t, "kind"), children: map[string]*node{}}
	*all = append(*all, n)
	switch n.kind {
	case '"':
		n.text = rapid.String().Draw(t, "string")
	case '0':
		n.text, n.power = rapid.StringMatching(`-?[1-9][0-9]{0,24}`).Draw(t, "digits"), rapid.IntRange(-30, 30).Draw(t, "power")
	case 'l':
		n.text = rapid.SampledFrom([]string{"true", "false", "null"}).Draw(t, "literal")
	default:
		for _, name := range rapid.SliceOfN(rapid.StringN(0, 3, -1), 0, 4).Draw(t, "names") {
			if n.children[name] == nil {
				n.children[name] = drawNode(t, depth-1, all)
			}
		}
	}
	return n
}

// change gives a node another value that is close to its own.
func (n *node) change(t *rapid.T) {
	switch n.kind {
	case '"':
		n.text += " "
	case '0':
		if last := len(n.text) - 1; rapid.Bool().Draw(t, "last digit") {
			n.text = n.text[:last] + string('1'+(n.text[last]-'0')%9)
		} else {
			n.power++
		}
	case 'l':
		n.kind = '"'
	default:
		n.children["added"] = &node{kind: 'l', text: "null"}
	}
}

// spell writes a node in one of its many spellings.
func (n *node) spell(t *rapid.T) string {
	space := func() string { return rapid.SampledFrom([]string{"", " ", "\r\n\t"}).Draw(t, "space") }
	switch n.kind {
	case '"':
		return spellString(t, n.text)
	case '0':
		digits := n.text + strings.Repeat("0", rapid.IntRange(0, 3).Draw(t, "zeros"))
		point := rapid.IntRange(1+strings.Count(digits, "-"), len(digits)).Draw(t, "point")
		mantissa := strings.TrimSuffix(digits[:point]+"."+digits[point:], ".")
		if power := n.power + len(n.text) - point; power != 0 {
			return mantissa + fmt.Sprintf(rapid.SampledFrom([]string{"e%d", "E%+03d"}).Draw(t, "exponent"), power)
		}
		return mantissa
	case 'l':
		return n.text
	}
	var items []string
	for _, name := range slices.Sorted(maps.Keys(n.children)) {
		item := space() + n.children[name].spell(t) + space()
		if n.kind == '{' {
			item = space() + spellString(t, name) + space() + ":" + item
		}
		items = append(items, item)
	}
	if n.kind == '{' {
		return "{" + strings.Join(rapid.Permutation(items).Draw(t, "order"), ",") + "}"
	}
	return "[" + strings.Join(items, ",") + "]"
}

func spellString(t *rapid.T, text string) string {
	var out strings.Builder
	for _, r := range text {
		if r >= ' ' && r != '"' && r != '\\' && rapid.Bool().Draw(t, "bare") {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.Encode([]rune{r}) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return `"` + out.String() + `"`
}

func TestFingerprintFollowsValuesAndNotSpelling(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var all []*node
		root := drawNode(t, 3, &all)
		// With no Body, JSON that the fingerprint cannot read makes all three equal.
		of := func(args string) string {
			return fingerprintOf(&call.Call{Body: call.Body{Args: []byte(args)}}, config.Paths{})
		}

		first, respelled := root.spell(t), root.spell(t)
		if of(first) != of(respelled) {
			t.Fatalf("%s and %s differ", first, respelled)
		}
		rapid.SampledFrom(all).Draw(t, "node").change(t)
		if changed := root.spell(t); of(first) == of(changed) {
			t.Fatalf("%s and %s are the same", first, changed)
		}
	})
}

func TestNearContentDiffers(t *testing.T) {
	calls := []call.Call{
		{Path: "/a/b"}, {Path: "/a%2Fb"}, {Path: "/ab"}, {Path: "/A/b"}, {Method: "PUT", Path: "/a/b"},
		{Query: "a=b&c=d"}, {Query: "a=b%26c=d"}, {Query: "a%3Db=&c=d"}, {Query: "a=b&a=b&c=d"},
	}
	for _, args := range []string{
		`[1,2]`, `[12]`, `[[1],2]`, `[[1,2]]`, `["1",2]`, `[-1,2]`, `[]`, `{}`, `[0]`, `[null]`, `{"a":null}`,
		`["ab",""]`, `["a","b"]`, `{"a":"b"}`, `{"b":"a"}`, `{"a":1,"a":2}`, `{"a":2,"a":1}`, `{"a":2}`,
		`"\ud800"`, `"\ud801"`, `"\ufffd"`, `1e99999999999`, `1e99999999998`,
	} {
		calls = append(calls, call.Call{Body: call.Body{Args: []byte(args)}})
	}
	seen := map[string]string{}
	for _, c := range calls {
		sum, name := fingerprintOf(&c, config.Paths{}), fmt.Sprintf("%s %s?%s %s", c.Method, c.Path, c.Query, c.Body.Args)
		if other, ok := seen[sum]; ok {
			t.Errorf("%q and %q have one fingerprint", name, other)
		}
		seen[sum] = name
	}
}

func TestIgnoredHeadersArePublished(t *testing.T) {
	docs, err := os.ReadFile("../docs/duplicates.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range ignoredHeaders {
		if !strings.Contains(string(docs), "`"+strings.ToLower(name)+"`") {
			t.Errorf("docs/duplicates.md does not list %s", strings.ToLower(name))
		}
	}
}

func fingerprintOf(c *call.Call, ignore config.Paths) string {
	sum, _ := fingerprint(c, c.Query, omissions{ignore: ignore})
	return sum
}
