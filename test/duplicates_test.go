package test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/toolgw/toolgw/test/rig"
)

func TestLostResponseIsReplayed(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		held, release := rig.Held(t)
		tool := rig.NewTool(t, held)
		g := rig.Start(t, rig.Config{Store: store, URL: tool.URL})

		first, hangUp := g.Begin("POST", "/refunds", refund, key)
		tool.AwaitRequests(1)
		hangUp()
		rig.Receive(t, "the agent to give up", first)
		release()

		g.Call("POST", "/refunds", refund, key).WantReplayOf(rig.Reply{Status: 201, Body: `{"id":"obj_1"}`})
		tool.WantEffects(1)
	})
}

func TestTwinsOnTwoReplicasActOnce(t *testing.T) {
	t.Parallel()
	held, release := rig.Held(t)
	tool := rig.NewTool(t, held)
	config := rig.Config{Store: rig.Redis(t), URL: tool.URL, Upstream: "hold: 15s"}
	replicas := []*rig.Gateway{rig.Start(t, config), rig.Start(t, config)}

	done := make(chan []rig.Reply, 1)
	go func() {
		done <- rig.Together(50, func(i int) rig.Reply { return replicas[i%2].Call("POST", "/refunds", refund) })
	}()
	tool.AwaitRequests(1)
	rig.Equal(t, "pending actions", len(openCalls(replicas[1], "pending")), 1)
	release()

	fresh := 0
	for _, reply := range rig.Receive(t, "the twins", done) {
		rig.Equal(t, "a twin's answer", fmt.Sprint(reply.Status, reply.Body), `201{"id":"obj_1"}`)
		if !reply.Replayed() {
			fresh++
		}
	}
	rig.Equal(t, "answers not marked as replays", fresh, 1)
	tool.WantEffects(1)
}

// spelling is one of several ways to write a POST that may or may not be the same action.
type spelling struct {
	suffix, body string
	headers      []string
}

func (p spelling) send(s *rig.Scenario) rig.Reply {
	return s.Call("POST", s.Path+p.suffix, p.body, p.headers...)
}

func spelled(body string, headers ...string) spelling { return spelling{body: body, headers: headers} }

func spelledUpload(boundary, file string) spelling {
	return spelled("--"+boundary+"\r\nContent-Disposition: form-data; name=\"f\"; filename=\"a.txt\"\r\n\r\n"+file+"\r\n--"+boundary+"--\r\n",
		"Content-Type: multipart/form-data; boundary="+boundary)
}

func gzipSpelling(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, text) // Writing to a buffer cannot fail.
	_ = w.Close()
	return out.String()
}

func TestWhatMakesTwoCallsOneAction(t *testing.T) {
	t.Parallel()
	const form, plain = "Content-Type: application/x-www-form-urlencoded", "Content-Type: text/plain"
	forUser := func(user string) string { return rig.As(user, jwt.MapClaims{"act": map[string]string{"sub": "bot"}}) }
	fixture := rig.NewFixture(t, rig.Config{})

	for name, pair := range map[string][2]spelling{
		"order of JSON names": {spelled(`{"a":1,"b":{"c":2,"d":3}}`), spelled(`{"b":{"d":3,"c":2},"a":1}`)},
		"white space":         {spelled(`{"a":[1,2]}`), spelled(" {\n\t\"a\" : [ 1 , 2 ] }\r\n")},
		"string escapes":      {spelled(`{"a":"é/😀"}`), spelled(`{"\u0061":"\u00e9\/\ud83d\ude00"}`)},
		"number spelling":     {spelled(`[40,0.5,0]`), spelled(`[4.00e1,5E-1,-0.0]`)},
		"order of the query":  {{suffix: "?a=1&b=2"}, {suffix: "?b=2&a=1"}},
		"URL escapes":         {{suffix: "/ab?q=x+y"}, {suffix: "/%61b?%71=x%20y"}},
		"order of a form":     {spelled("a=1&b=x+y", form), spelled("b=x%20y&a=1", form)},
		"type parameters":     {spelled(refund), spelled(refund, "Content-Type: Application/JSON; charset=utf-8")},
		"compression":         {spelled(refund), spelled(gzipSpelling(refund), "Content-Encoding: gzip")},
		"multipart boundary":  {spelledUpload("one", "text"), spelledUpload("two", "text")},
		"model":               {spelled(refund, "Toolgw-Model: a"), spelled(refund, "Toolgw-Model: b")},
		"headers of a retry": {spelled(refund, "X-Request-Id: 1"), spelled(refund, "X-Request-Id: 2", "User-Agent: sdk/2",
			"Traceparent: 00-1-2-01", "X-Stainless-Retry-Count: 1")},
		"quoted key":          {spelled(refund, "Idempotency-Key: q"), spelled(refund, `Idempotency-Key: "q"`)},
		"other key header":    {spelled(refund, "Idempotency-Key: x"), spelled(refund, "X-Idempotency-Key: x")},
		"key in another run":  {spelled(refund, "Idempotency-Key: r", "Toolgw-Run: 1"), spelled(refund, "Idempotency-Key: r", "Toolgw-Run: 2")},
		"run claim or header": {spelled(refund, "Toolgw-Run: 1"), spelled(refund, "Toolgw-Run: 2", rig.As("bot", jwt.MapClaims{"run_id": "1"}))},
		"a balancer's cookie": {spelled(refund, "Cookie: s=1"), spelled(refund, "Cookie: s=1; AWSALB=node1")},
		"cookies of a user":   {spelled(refund, forUser("ann"), "Cookie: s=1"), spelled(refund, forUser("ann"), "Cookie: s=2")},
		"GraphQL mutation":    {spelled(`{"query":"mutation { pay }"}`), spelled(`{"query":"mutation { pay }"}`)},
	} {
		fixture.Scenario("plain", "same/"+name, func(s *rig.Scenario) {
			first := pair[0].send(s).WantFresh(201)
			pair[1].send(s).WantReplayOf(first)
			rig.Equal(s.T, "the body forwarded", s.WantSent(1)[0].Body, pair[0].body)
		})
	}

	for name, pair := range map[string][2]spelling{
		"big ids":             {spelled(`{"id":9007199254740993}`), spelled(`{"id":9007199254740992}`)},
		"long decimals":       {spelled(`[0.10000000000000000001]`), spelled(`[0.1]`)},
		"string or number":    {spelled(`{"a":"1"}`), spelled(`{"a":1}`)},
		"order of a list":     {spelled(`[1,2]`), spelled(`[2,1]`)},
		"order of one name":   {{suffix: "?a=1&a=2"}, {suffix: "?a=2&a=1"}},
		"escaped slash":       {{suffix: "/a/b"}, {suffix: "/a%2Fb"}},
		"spaces in a text":    {spelled(`{"a":1}`, plain), spelled(`{"a": 1}`, plain)},
		"uploaded file":       {spelledUpload("one", "text"), spelledUpload("one", "test")},
		"keys":                {spelled(refund, "Idempotency-Key: 1"), spelled(refund, "Idempotency-Key: 2")},
		"runs":                {spelled(refund, "Toolgw-Run: 1"), spelled(refund, "Toolgw-Run: 2")},
		"agents":              {spelled(refund), spelled(refund, rig.As("other"))},
		"agents with one key": {spelled(refund, key), spelled(refund, key, rig.As("other"))},
		"users":               {spelled(refund, key, forUser("ann")), spelled(refund, key, forUser("bob"))},
		"forwarded API keys":  {spelled(refund, "X-Api-Key: ann"), spelled(refund, "X-Api-Key: bob")},
		"cookies":             {spelled(refund, "Cookie: s=ann"), spelled(refund, "Cookie: s=bob")},
		"forwarded tokens":    {spelled(refund, forwardedBearer("ann")...), spelled(refund, forwardedBearer("bob")...)},
		"forwarded subjects":  {spelled(refund, forwardedBearer(rig.Token("ann"))...), spelled(refund, forwardedBearer(rig.Token("bob"))...)},
	} {
		fixture.Scenario("plain", "different/"+name, func(s *rig.Scenario) {
			first, second := pair[0].send(s).WantFresh(201), pair[1].send(s).WantFresh(201)
			pair[0].send(s).WantReplayOf(first)
			pair[1].send(s).WantReplayOf(second)
			s.WantSent(2)
		})
	}

	for name, c := range map[string]struct{ method, body string }{
		"GET": {"GET", ""}, "HEAD": {"HEAD", ""}, "OPTIONS": {"OPTIONS", ""}, "PUT": {"PUT", refund}, "DELETE": {"DELETE", ""},
		"GraphQL query": {"POST", `{"query":"{ order(id: 1) { state } }"}`},
		"OAuth token":   {"POST", `{"grant_type":"client_credentials"}`},
	} {
		fixture.Scenario("plain", "always forwarded/"+name, func(s *rig.Scenario) {
			s.Call(c.method, s.Path, c.body)
			s.Call(c.method, s.Path, c.body).WantHeader("Idempotent-Replayed", "")
			s.WantSent(2)
		})
	}

	fixture.Scenario("plain", "a key counts for a PUT and not for a read", func(s *rig.Scenario) {
		first := s.Call("PUT", s.Path, refund, s.Key).WantFresh(201)
		s.Call("PUT", s.Path, refund, s.Key).WantReplayOf(first)
		s.Get(s.Key).WantFresh(200)
		s.Get(s.Key).WantFresh(200)
		s.WantSent(3)
	})
	fixture.Scenario("plain", "a key with other content", func(s *rig.Scenario) {
		first := s.Post(refund, s.Key)
		reused := s.Post(`{"amount":41}`, s.Key).WantProblem(422, "key_reused").WantOutcome("not_run")
		rig.Equal(s.T, "duplicate_of", reused.Problem.DuplicateOf, first.CallID())
		s.Call("POST", s.Path+"/other", refund, s.Key).WantProblem(422, "key_reused")
		s.WantSent(1)
	})
	fixture.Scenario("plain", "a refreshed token is told, and not shown", func(s *rig.Scenario) {
		token := forwardedBearer(rig.Token("ann"))
		first := s.Post(refund, token...).WantFresh(201)
		s.Post(refund, token...).WantReplayOf(first)
		refreshed := s.Post(refund, forwardedBearer(rig.Token("ann"))...).WantProblem(409, "duplicate").WantOutcome("done")
		rig.Equal(s.T, "the first answer is shown", strings.Contains(refreshed.Body, "obj_"), false)
		s.WantSent(1)
	})
	fixture.Scenario("plain", "cookies do not count beside an API key", func(s *rig.Scenario) {
		first := s.Post(refund, "X-Api-Key: ann", "Cookie: lb=1")
		s.Post(refund, "X-Api-Key: ann", "Cookie: lb=2").WantReplayOf(first)
		s.WantSent(1)
	})
	fixture.Scenario("plain", "another header is neither sent nor replayed", func(s *rig.Scenario) {
		s.Post(refund, "X-Tenant: a")
		for _, header := range []string{"X-Tenant: b", "X-Tenant:"} {
			detail := s.Post(refund, header).WantProblem(409, "duplicate").WantOutcome("not_run").Problem.Detail
			for _, word := range []string{"X-Tenant", "dedupe.ignore", "dedupe.headers"} {
				rig.Equal(s.T, "the detail names "+word, strings.Contains(detail, word), true)
			}
		}
		s.WantSent(1)
	})
}

// forwardedBearer returns the headers of the agent "bot" when it brings its own credential for
// the upstream.
func forwardedBearer(token string) []string {
	return []string{"Toolgw-Token: " + rig.Token("bot"), "Authorization: Bearer " + token}
}

func TestDedupeSettings(t *testing.T) {
	t.Parallel()
	fixture := rig.NewFixture(t, rig.Config{Upstream: `tools: {
		key: {match: /key/*, dedupe: {by: key}},
		required: {match: /required/*, dedupe: {by: required_key}},
		ignore: {match: /ignore/*, dedupe: {ignore: [args.note, args.items.at, query.t, headers.x-nonce]}},
		tenant: {match: /tenant/*, dedupe: {headers: [X-Tenant]}},
		never: {match: /never/*, dedupe: {repeat: never}},
		notice: {match: /notice/*, dedupe: {answer: notice}},
		search: {match: /search/*, effect: read}}`})

	fixture.Scenario("key", "by key", func(s *rig.Scenario) {
		s.Post(refund).WantFresh(201)
		s.Post(refund).WantFresh(201)
		first := s.Post(refund, s.Key).WantFresh(201)
		s.Post(refund, s.Key).WantReplayOf(first).WantHeader("Toolgw-Repeat", "")
		s.WantSent(3)
	})
	fixture.Scenario("required", "by required key", func(s *rig.Scenario) {
		s.Post(refund).WantProblem(400, "key_required")
		s.WantSent(0)
		s.Post(refund, s.Key).WantFresh(201)
		s.Get().WantFresh(200)
	})
	fixture.Scenario("ignore", "ignore", func(s *rig.Scenario) {
		first := s.Call("POST", s.Path+"?t=1", `{"note":"a","items":[{"sku":1,"at":1}]}`, "X-Nonce: 1")
		s.Call("POST", s.Path+"?t=2", `{"items":[{"sku":1,"at":2}]}`, "X-Nonce: 2").WantReplayOf(first)
		s.Post(`{"note":"a","items":[{"sku":2,"at":1}]}`).WantFresh(201)
		s.WantSent(2)
	})
	fixture.Scenario("tenant", "headers", func(s *rig.Scenario) {
		a, b := s.Post(refund, "X-Tenant: a").WantFresh(201), s.Post(refund, "X-Tenant: b").WantFresh(201)
		s.Post(refund, "X-Tenant: a").WantReplayOf(a)
		s.Post(refund, "X-Tenant: b").WantReplayOf(b)
		s.WantSent(2)
	})
	fixture.Scenario("never", "repeat never", func(s *rig.Scenario) {
		first := s.Post(refund)
		s.Post(refund).WantReplayOf(first).WantHeader("Toolgw-Repeat", "")
		s.WantSent(1)
	})
	fixture.Scenario("notice", "a notice quotes the result and offers a repeat", func(s *rig.Scenario) {
		first := s.Post(refund)
		notice := s.Post(refund).WantProblem(409, "duplicate").WantOutcome("done")
		rig.Equal(s.T, "the notice quotes the result", strings.Contains(notice.Problem.Detail, first.Body), true)
		s.WantSent(1)
		s.Post(refund, repeatAfter(notice)).WantFresh(201)
	})
	fixture.Scenario("notice", "a key is replayed in spite of notice", func(s *rig.Scenario) {
		first := s.Post(refund, s.Key)
		s.Post(refund, s.Key).WantReplayOf(first)
	})
	fixture.Scenario("search", "effect", func(s *rig.Scenario) {
		s.Post(refund).WantFresh(201)
		s.Post(refund).WantFresh(201)
	})
}

func repeatAfter(replay rig.Reply) string {
	return "Toolgw-Repeat: " + replay.Header.Get("Toolgw-Repeat")
}

func TestWhatEndsAWindow(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		fixture := rig.NewFixture(t, rig.Config{Store: store, Upstream: `dedupe: {by: content}, tools: {brief: {match: /brief/*, dedupe: {window: 1s}}}`})

		fixture.Scenario("brief", "time", func(s *rig.Scenario) {
			first := s.Post(refund)
			s.Post(refund).WantReplayOf(first)
			rig.Until(s.T, "the window ends", func() bool { return !s.Post(refund).Replayed() })
			s.WantSent(2)
		})
		fixture.Scenario("plain", "a repeat token acts once", func(s *rig.Scenario) {
			first := s.Post(refund)
			repeat := repeatAfter(s.Post(refund).WantReplayOf(first))
			second := s.Post(refund, repeat).WantFresh(201)
			next := repeatAfter(s.Post(refund, repeat).WantReplayOf(second))
			s.Post(refund, "Toolgw-Repeat: invented").WantReplayOf(first)
			s.WantSent(2)
			s.Post(refund, next).WantFresh(201)

			other := s.Post(`{"other":1}`)
			s.Post(`{"other":1}`, repeat).WantReplayOf(other)
			s.WantSent(4)
		})
		fixture.Scenario("plain", "set A, set B, set A", func(s *rig.Scenario) {
			for _, state := range []string{`{"s":"a"}`, `{"s":"b"}`, `{"s":"a"}`} {
				first := s.Call("PATCH", s.Path, state).WantFresh(201)
				s.Call("PATCH", s.Path+"/unrelated", state).WantFresh(201)
				s.Call("PATCH", s.Path, state).WantReplayOf(first)
			}
			s.WantSent(6)
		})
		fixture.Scenario("plain", "a refused set ends nothing", func(s *rig.Scenario) {
			s.Answer(rig.Created, rig.JSON(400, "{}"))
			first := s.Call("PATCH", s.Path, `{"s":"a"}`)
			s.Call("PATCH", s.Path, `{"s":"b"}`).WantFresh(400)
			s.Call("PATCH", s.Path, `{"s":"a"}`).WantReplayOf(first)
		})
		fixture.Scenario("plain", "a set ends neither a key nor a JSON Patch", func(s *rig.Scenario) {
			const add = `[{"op":"add","path":"/-","value":1}]`
			keyed, added := s.Call("PATCH", s.Path, `{"s":"a"}`, s.Key), s.Call("PATCH", s.Path, add)
			s.Call("PATCH", s.Path, `{"s":"b"}`).WantFresh(201)
			s.Call("PATCH", s.Path, `{"s":"a"}`, s.Key).WantReplayOf(keyed)
			s.Call("PATCH", s.Path, add).WantReplayOf(added)
		})
		fixture.Scenario("plain", "create, delete by id, create", func(s *rig.Scenario) {
			s.Answer(rig.JSON(201, `{"id":7}`), rig.JSON(200, "{}"), rig.JSON(403, "{}"), rig.JSON(200, "{}"), rig.JSON(201, `{"id":7}`))
			first := s.Post(refund)
			s.Call("DELETE", s.Path+"/8", "").WantFresh(200)
			s.Call("DELETE", s.Path+"/7", "").WantFresh(403)
			s.Post(refund).WantReplayOf(first)
			s.Call("DELETE", s.Path+"/7", "").WantFresh(200)
			second := s.Post(refund).WantFresh(201)
			s.Post(refund).WantReplayOf(second)
			s.WantSent(5)
		})
		fixture.Scenario("plain", "create, delete by Location, create", func(s *rig.Scenario) {
			s.Answer(answerWithHeader(rig.JSON(201, "{}"), "Location", fixture.Tool.URL+s.Path+"/made/1"))
			s.Post(refund).WantHeader("Location", fixture.URL+"/api"+s.Path+"/made/1")
			s.Call("DELETE", s.Path+"/made/1", "")
			s.Post(refund).WantFresh(201)
			s.WantSent(3)
		})
	})
}

func answerWithHeader(handler rig.Handler, name, value string) rig.Handler {
	return func(w http.ResponseWriter, r *http.Request, entry rig.Request) {
		w.Header().Set(name, value)
		handler(w, r, entry)
	}
}

func TestWhatAReplayHolds(t *testing.T) {
	t.Parallel()
	fixture := rig.NewFixture(t, rig.Config{Top: "requests: {max_stored: 4KiB}"})

	fixture.Scenario("plain", "headers less Set-Cookie", func(s *rig.Scenario) {
		s.Answer(answerWithHeader(answerWithHeader(rig.Created, "Set-Cookie", "s=1"), "Etag", `"v1"`))
		first := s.Post(refund).WantHeader("Set-Cookie", "s=1")
		replay := s.Post(refund).WantReplayOf(first).WantHeader("Set-Cookie", "").WantHeader("Etag", `"v1"`).WantOutcome("done")
		rig.Equal(s.T, "the replay has the first call's id", replay.CallID() == first.CallID(), false)
	})
	fixture.Scenario("plain", "an encoding that the caller accepts", func(s *rig.Scenario) {
		s.Answer(answerWithHeader(rig.JSON(201, gzipSpelling(refund)), "Content-Encoding", "gzip"))
		first := s.Post(refund, "Accept-Encoding: gzip")
		s.Post(refund, "Accept-Encoding: gzip").WantReplayOf(first).WantHeader("Content-Encoding", "gzip")
		for _, header := range []string{"Accept-Encoding:", "Accept-Encoding: br", "Accept-Encoding: gzip;q=0"} {
			s.Post(refund, header).WantReplayOf(rig.Reply{Status: 201, Body: refund}).WantHeader("Content-Encoding", "")
		}
		s.WantSent(1)
	})
	fixture.Scenario("plain", "no body", func(s *rig.Scenario) {
		s.Answer(rig.JSON(204, ""))
		first := s.Post(refund).WantFresh(204)
		s.Post(refund).WantReplayOf(first)
	})
	large := strings.Repeat("x", 200_000)
	for name, handler := range map[string]rig.Handler{
		"chunked":  rig.JSON(201, large),
		"declared": answerWithHeader(rig.JSON(201, large), "Content-Length", "200000"),
	} {
		fixture.Scenario("plain", "too large to keep, "+name, func(s *rig.Scenario) {
			s.Answer(handler)
			rig.Equal(s.T, "the size delivered", len(s.Post(refund).WantFresh(201).Body), len(large))
			s.Post(refund).WantProblem(409, "duplicate").WantOutcome("done")
			s.WantSent(1)
		})
	}
}
