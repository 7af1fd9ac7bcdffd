package test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/internal/ops/notify"
	"github.com/toolgw/toolgw/test/rig"
)

const (
	hookKey     = "the key that signs the notices"
	noticeTools = `retries: 0, hold: 1ms, tools: {
		pay: {match: "/pay/*", approval: {}, redact: [args.address]},
		plain: {match: "/plain/*", redact: [args.address]},
		frail: {match: "/frail/*", breaker: {failures: 1, cooldown: 1h}}}`
	noticeArgs = `{"to":"<!channel>","address":"1 Elm Street","password":"swordfish-1234"}`
)

// awaitNotices waits until a receiver has had n requests that hold some text.
func awaitNotices(t *testing.T, receiver *rig.Tool, n int, text string) (found []rig.Request) {
	t.Helper()
	rig.Until(t, "the receiver is told of "+text, func() bool {
		found = nil
		for _, request := range receiver.Requests() {
			if strings.Contains(request.Body, text) {
				found = append(found, request)
			}
		}
		return len(found) >= n
	})
	return found
}

// signedNotice verifies a request's signature as a Standard Webhooks receiver would, checks
// that it contains no secret, and returns its data.
func signedNotice(t *testing.T, request rig.Request, kind notify.Type) notify.Data {
	t.Helper()
	mac := hmac.New(sha256.New, []byte(hookKey))
	mac.Write([]byte(request.Header.Get("Webhook-Id") + "." + request.Header.Get("Webhook-Timestamp") + "." + request.Body))
	rig.Equal(t, "the signature", request.Header.Get("Webhook-Signature"), "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	wantNoSecret(t, "the notice", request.Body, "Elm Street", "swordfish-1234")
	var notice notify.Notice
	rig.Equal(t, "decoding the notice", json.Unmarshal([]byte(request.Body), &notice), nil)
	rig.Equal(t, "the type", notice.Type, kind)
	return notice.Data
}

func signedHook(receiver *rig.Tool) string {
	return fmt.Sprintf(`{url: "%s/private-path", secret: "whsec_%s"}`, receiver.URL, base64.StdEncoding.EncodeToString([]byte(hookKey)))
}

func TestNotices(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		hook, slack := rig.NewTool(t, nil), rig.NewTool(t, nil)
		fixture := rig.NewFixture(t, rig.Config{Store: store, Upstream: noticeTools, Top: fmt.Sprintf(`
notify: [%s, {url: %q, format: slack, events: [approval.requested]}]
rules: [{name: tripwire, when: 'path.endsWith("/export-all")', then: halt}]`, signedHook(hook), slack.URL)})

		fixture.Scenario("pay", "an approval", func(s *rig.Scenario) {
			id := askedFor(s.Post(noticeArgs))
			data := signedNotice(s.T, awaitNotices(s.T, hook, 1, id)[0], notify.ApprovalRequested)
			rig.Equal(s.T, "the approval", data.ApprovalID, id)
			wantText(s.T, "the args", string(data.Args), "channel")

			message := awaitNotices(s.T, slack, 1, id)[0].Body
			wantText(s.T, "the message", message, `"text":"A call of bot`, `"type":"plain_text"`, "&lt;!channel&gt;", "toolgw approvals show "+id)
			wantNoSecret(s.T, "the message", message, "Elm Street", "swordfish-1234", "<!channel>")
		})
		fixture.Scenario("plain", "an unknown outcome", func(s *rig.Scenario) {
			s.Answer(rig.Drop)
			id := s.Post(noticeArgs).WantOutcome("unknown").CallID()
			rig.Equal(s.T, "the command", signedNotice(s.T, awaitNotices(s.T, hook, 1, id)[0], notify.ActionUnknown).Command, "toolgw calls show "+id)
		})
		fixture.Scenario("plain", "a halt", func(s *rig.Scenario) {
			id := s.Call(http.MethodPost, s.Path+"/export-all", `{"password":"swordfish-1234"}`, rig.As("rogue")).WantProblem(403, "denied").CallID()
			data := signedNotice(s.T, awaitNotices(s.T, hook, 1, id)[0], notify.AgentHalted)
			rig.Equal(s.T, "who and why", data.Agent+" "+data.Rule, "rogue tripwire")
		})
		fixture.Scenario("frail", "an opened breaker", func(s *rig.Scenario) {
			s.Answer(rig.JSON(500, `{}`))
			s.Get().WantFresh(500)
			wantText(s.T, "the breaker", signedNotice(s.T, awaitNotices(s.T, hook, 1, "breaker.opened")[0], notify.BreakerOpened).ID, "frail")
		})
		fixture.Scenario("pay", "a refused notice is sent again under its id", func(s *rig.Scenario) {
			hook.Answer(rig.JSON(503, `{}`))
			tries := awaitNotices(s.T, hook, 2, askedFor(s.Post(noticeArgs)))
			signedNotice(s.T, tries[1], notify.ApprovalRequested)
			rig.Equal(s.T, "the id", tries[1].Header.Get("Webhook-Id"), tries[0].Header.Get("Webhook-Id"))
			wantNoSecret(s.T, "the log", s.Log(), "private-path", hookKey)
		})
		for _, request := range slack.Requests() {
			wantText(t, "a message to a hook for approvals only", request.Body, "needs approval")
		}
	})
}

func TestNoticesOutliveReceiverAndGateway(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		hook, tool := rig.NewTool(t, neverAnswer), rig.NewTool(t, neverAnswer)
		c := rig.Config{Store: store, URL: tool.URL, Upstream: noticeTools, Top: "notify: [" + signedHook(hook) + "]"}
		g := rig.Start(t, c)
		// Make more calls than the gateway has workers for notices. Each call is still
		// answered while the receiver hangs.
		var ids []string
		for i := range 12 {
			ids = append(ids, askedFor(g.Call(http.MethodPost, fmt.Sprint("/pay/", i), noticeArgs)))
		}
		g.Begin(http.MethodPost, "/plain/1", noticeArgs)
		tool.AwaitRequests(1)
		hook.AwaitRequests(1)
		g.Stop(os.Kill)

		hook.Answer(rig.Created)
		hung := len(hook.Requests())
		if store.Redis == nil {
			g.Start()
		} else {
			rig.Start(t, c) // another replica
		}
		for _, text := range append(ids, string(notify.ActionUnknown)) {
			rig.Until(t, "the notice comes after the crash", func() bool {
				found := awaitNotices(t, hook, 1, text)
				return found[len(found)-1].Number > hung
			})
		}
		signedNotice(t, awaitNotices(t, hook, 1, string(notify.ActionUnknown))[0], notify.ActionUnknown)
		tool.WantEffects(1)
	})
}
