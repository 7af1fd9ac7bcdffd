package config

import (
	"encoding/base64"
	"strings"

	"github.com/toolgw/toolgw/internal/config/secret"
)

// hookBuilder builds the webhooks that are listed under the key notify.
type hookBuilder struct {
	report  *report
	secrets secretReader
}

func (b hookBuilder) build(l list[fileHook]) []Hook {
	var hooks []Hook
	for _, item := range l.value {
		f := item.value
		u := parseHTTPURL(b.report, field[string]{f.URL.origin, f.URL.value.Reveal()}, "sign notices with secret instead")
		if u == nil {
			continue
		}
		hooks = append(hooks, Hook{
			URL:    b.secrets.read(f.URL, 1),
			Secret: b.signingKey(f.Secret),
			Slack:  f.Format.value == "slack" || !f.Format.set && u.Hostname() == "hooks.slack.com",
			Events: values(f.Events),
		})
	}
	return hooks
}

// signingKey returns the key that signs a webhook's notices, or nil if it has none.
// Standard Webhooks writes a key as whsec_ followed by base64.
func (b hookBuilder) signingKey(f field[secret.Text]) []byte {
	if !f.set {
		return nil
	}
	text := b.secrets.read(f, 1).Reveal()
	encoded, ok := strings.CutPrefix(text, "whsec_")
	if !ok {
		return []byte(text)
	}
	key, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "="))
	if err != nil || len(key) == 0 {
		b.report.fail(f.origin, "must be base64 after whsec_")
	}
	return key
}
