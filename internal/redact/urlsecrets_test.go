package redact_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/toolgw/toolgw/internal/redact"
)

func TestURLCredentials(t *testing.T) {
	t.Parallel()
	const key, hex = "k7Qw2Zp9Lm4Xv8Rt1Bn6Yc3Hd5", "9f86d081884c7d659a2feaa0c55ad015"
	const bot, uuid = "7700000001:AA" + key + "1234567", "3f2504e0-4f89-41d3-9a0c-0305e82c3301"
	// In url, $ stands for value, which a variable with that name has filled in.
	for _, c := range []struct{ url, name, value, sure, likely string }{
		{"https://t.example/bot$", "BOT", bot, bot[11:], ""},
		{"https://t.example/bot$", "BOT_TOKEN", bot, bot + " " + bot[11:], ""},
		{"https://t.example/bot" + bot, "", "", bot[11:], ""},
		{"$", "API_URL", "https://rpc.example/v3/" + hex, hex, ""},
		{"https://rpc.example/v3/$", "INFURA", hex, hex, ""},
		{"https://h.example/in/$/events", "HOOK_SECRET", "plain-words", "plain-words", ""},
		{"https://h.example/hooks/$", "HOOK", uuid, uuid, ""},
		{"https://h.example/services/$", "SLACK", "T024BE7LD/B0ABCDEF1/" + key, key, ""},
		{"https://a.example/v1?k=$", "MAPS", key, key, ""},
		{"https://a.example/v1?k=$", "MAPS_API_KEY", "two%2Bwords", "two%2Bwords two+words", ""},
		{"redis://app:$@cache:6379/0", "X", "plain-words", "plain-words", ""},
		{"https://a.example/v0/" + key, "", "", "", key},
		{"$", "SHEET_URL", "https://a.example/v4/spreadsheets/" + key, "", key},
		{"https://$/v1", "SECRET_STORE", "vault-7f3a9c2e1b4d.internal", "", ""},
		{"https://a.example:$/v1", "PORT", "443000", "", ""},
		{"https://a.example/$/v1", "REGION", "ap-southeast-2", "", ""},
		{"https://a.example/v1?api-version=$", "VERSION", "2024-10-21-preview", "", ""},
		{"https://a.example/$/x", "ACCOUNT_ID", hex, "", ""},
		{"https://a.example/$/x", "TENANT", uuid, "", ""},
		{"https://a.example/$/x", "SPACE_KEY", "ENGINEERING", "", ""},
		{"$", "TOKEN_URL", "https://login.example/common/oauth2/token", "", ""},
	} {
		var filled []redact.Filled
		if c.name != "" {
			filled = []redact.Filled{{Name: c.name, Value: c.value}}
		}
		sure, likely := redact.URLCredentials(strings.ReplaceAll(c.url, "$", c.value), filled)
		list := func(values []string) string {
			return strings.Join(slices.Compact(slices.Sorted(slices.Values(values))), " ")
		}
		if list(sure) != c.sure || list(likely) != c.likely {
			t.Errorf("%s with %s=%s: got %q and %q, want %q and %q", c.url, c.name, c.value, sure, likely, c.sure, c.likely)
		}
	}
}
