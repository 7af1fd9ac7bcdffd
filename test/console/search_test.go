package console

import (
	"fmt"
	"html"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/toolgw/toolgw/test/rig"
)

var listedCall = regexp.MustCompile(`<td class="lead"><a href="/calls/([^"]+)"`)

func (v *visitor) search(text string) page { return v.get("/calls?q=" + url.QueryEscape(text)) }

// calls returns the ids in a list of calls, from the top.
func (p page) calls() (ids []string) {
	for _, match := range listedCall.FindAllStringSubmatch(p.Body, -1) {
		ids = append(ids, match[1])
	}
	return ids
}

// lists checks that the page lists these calls, in any order, and no others.
func (p page) lists(ids ...string) page {
	p.t.Helper()
	if got := p.want(200).calls(); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(ids))) {
		p.t.Errorf("%s lists %v, want %v", p.path, got, ids)
	}
	return p
}

// part returns the page with only the row or the step that links to a call.
func (p page) part(id string) page {
	p.t.Helper()
	for _, part := range regexp.MustCompile(`<tr>|<li |</tbody>|</ol>`).Split(p.Body, -1)[1:] {
		if strings.Contains(part, `href="/calls/`+id+`"`) {
			p.Body = part
			return p
		}
	}
	p.t.Fatalf("%s has no row for %s:\n%s", p.path, id, p.Body)
	return p
}

func TestAWordFindsExactlyThatValue(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		s := openShop(t, store)
		v := signIn(t, s.Gateway, viewerToken)
		refund := func(body string) string { return s.Call("POST", "/refunds", body).WantFresh(201).CallID() }
		first := refund(`{"order":"ord_17","amount":1}`)
		second := refund(`{"a":1,"b":2,"c":3,"d":4,"e":5,"f":6,"g":7,"for":{"order":"ord_17"}}`)
		for i := range 9 {
			refund(fmt.Sprintf(`{"order":"ord_17%d"}`, i))
		}
		found := v.search("ord_17").lists(first, second).lacks("ord_170", `rel="next"`, "incomplete")
		found.part(first).want(200, "order: ord_17")
		found.part(second).want(200, "order: ord_17")
		v.search("ord_1").lists().want(200, "No call fits", "looked for exactly")

		// A row prints "order: ord_17", and that leads on to the value.
		v.get(v.search("order: ord_17").lists().find(`id="others">Try <a href="([^"]+)"`)).lists(first, second)

		for _, value := range []string{"urn:order:17", "https://shop.example/o?id=17", "2027-01-01 10:30:00", "Ann Lee"} {
			id := refund(`{"ref":"` + value + `"}`)
			v.search(value).lists(id)
			v.search(`tool:refund "` + value + `"`).lists(id)
		}
		id := refund(`{"ref":"user:17"}`)
		v.get(v.search("user:17").lists().find(`id="others">Try <a href="([^"]+)"`)).lists(id)
	})
}

func TestWhatAPagePrintsOrLinksCanBeSearchedFor(t *testing.T) {
	t.Parallel()
	s := openShop(t, rig.Store{})
	v := signIn(t, s.Gateway, viewerToken)
	sent := s.Call("POST", "/refunds", `1`, rig.As("bot")).WantFresh(201).CallID()
	lost := s.lose(`1`, rig.As("other"))
	denied := s.Call("POST", "/wipe", `1`, rig.As("other")).CallID()
	for _, text := range []string{"tool:api.refund", "tool:refund", "decision:Sent", "agent: bot", `Agent:"bot"`, "outcome:Done"} {
		v.search(text).lists(sent)
	}
	for _, text := range []string{"decision:outcome unknown", `decision:"Outcome unknown"`, "decision:No answer", "outcome:unknown"} {
		v.search(text).lists(lost)
	}
	v.search("outcome:not run").lists(denied)
	v.search("decision:sent, denied").lists(sent, denied)

	for i, name := range []string{"my bot", `the "best" bot`, "tool:bot", "spiffe://shop/bot a", `a\b c\`, "a&b=c+d#e", hostile} {
		id := s.Call("POST", "/refunds", fmt.Sprint(i), rig.As(name, jwt.MapClaims{"sub": name + "!", "act": map[string]string{"sub": name}})).WantFresh(201).CallID()
		call := v.get("/calls/" + id).want(200)
		for _, field := range []string{"Agent", "User"} {
			found := v.get(call.find(`<dt>` + field + `<dd><a href="([^"]+)"`)).lists(id)
			v.search(found.find(`name="q" value="([^"]*)"`)).lists(id)
		}
	}
}

func TestABadSearchKeepsTheBox(t *testing.T) {
	t.Parallel()
	v := signIn(t, openShop(t, rig.Store{}).Gateway, viewerToken)
	for text, cause := range map[string]string{
		"ord_17 since:soon": "soon", "outcome:fine": "is not an outcome", "decision:maybe": "maybe", "group:all": "is not a group",
		`agent:"my bot`: "quote is not closed", "agent:": "no value after agent",
	} {
		p := v.search(text).want(400, html.EscapeString(cause)).lacks("No call fits")
		rig.Equal(t, "the box", p.find(`name="q" value="([^"]*)"`), text)
	}
	v.get("/run?id=no+such").want(404, `name="id" value="no such"`, "no run no such on record")
}
