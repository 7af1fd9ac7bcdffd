package pipeline_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/toolgw/toolgw/internal/call"
	pt "github.com/toolgw/toolgw/internal/testutil/pipelinetest"
)

func TestWhatAHaltRevokes(t *testing.T) {
	config := pt.Config{
		Top:  `rules: [{name: tripwire, when: 'method == "POST"', then: halt}]`,
		Auth: "api_keys: {bot: {key: " + apiKey + "}}",
	}
	named := withHeader(pay, "Toolgw-Run", "r1\u00a0")
	withKey, inToken := named, named
	withKey.Token, inToken.Run = apiKey, "r2"
	for name, tc := range map[string]struct {
		request pt.Request
		want    string
	}{
		"a run in the token":        {inToken, "run r2"},
		"a run in a header":         {named, "run r1, token ID"},
		"a header, with an API key": {withKey, "agent bot, run r1"},
		"no run":                    {pay, "agent bot"},
	} {
		pt.Run(t, name, config, func(t *testing.T, g *pt.Gateway) {
			record := g.Record(g.Do(tc.request).WantRefused(call.Denied))
			revocations, err := g.Pipeline().Revocations.List(t.Context())
			var got []string
			for _, r := range revocations {
				got = append(got, r.Kind+" "+r.Name)
				pt.Equal(t, "the reason", r.Reason, "halted by "+record.ID)
			}
			slices.Sort(got) // they are stored at the same time
			pt.Equal(t, "the error", err, nil)
			pt.Equal(t, "what is revoked", strings.Join(got, ", "), strings.Replace(tc.want, "ID", record.TokenID, 1))
			pt.Equal(t, "notices", g.Notices(), 1)
			g.Tool.WantSent(0)
		})
	}
}
