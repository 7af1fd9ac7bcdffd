package redact_test

import (
	"encoding/base64"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/toolgw/toolgw/internal/redact"
)

const generatedKey = "k7Qw2Zp9Lm4Xv8Rt1Bn6"

func basic(pair string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(pair)) }

// masked returns an answer as the agent of an upstream with one setting gets it.
func masked(name, value, answer string) string {
	b := []byte(answer)
	redact.NewMasker(redact.Credentials(name, value)).Mask(b)
	return string(b)
}

func TestPlainSettingsStayInAnswers(t *testing.T) {
	t.Parallel()
	const hash, id = "9fceb02d0ae598e95dc970b74767f19372d61af8", "3f2504e0-4f89-41d3-9a0c-0305e82c3301"
	for name, value := range map[string]string{
		"JIRA_URL": "https://acme.atlassian.example", "TOKEN_URL": "https://idp.example/oauth2/v2.0/token",
		"AUTH": "https://login.example/realms/acme-production", "DATABASE_DSN": "postgres://reporting@db.internal:5432/orders?sslmode=require",
		"AUTHORITY": "https://login.example/" + id, "API_BASE": "https://api.example/v4/accounts/" + hash, "REMOTE": "ssh://deploy-bot@git.example/a.git",
		"X-Tenant-Id": id, "X-Tenant": "acme-production-one", "X-Customer": "AcmeCorpEuWestProdTenant", "X-Shard": "acme-prod-eu1-k8s-v2",
		"OpenAI-Organization": "org-" + generatedKey, "Stripe-Version": "2026-01-28.clover-beta", "anthropic-beta": "prompt-caching-2024-07-31",
		"AWS_REGION": "ap-southeast-2", "LOCATION": "northamerica-northeast1", "LLM": "claude-3-5-sonnet-20241022", "TARGET": "x86_64-conda-linux-gnu",
		"GITHUB_SHA": hash, "NOTION_DATABASE_ID": hash, "tenantId": id, "HOSTNAME": "web-7d4b9c8f6d-x2k9p", "TWILIO_ACCOUNT_SID": "AC" + hash,
		"ORACLE_SID": "ORCLPDB1", "JIRA_PROJECT_KEY": "PLATFORM-OPS", "STRIPE_PUBLISHABLE_KEY": "pk_live_" + generatedKey, "JIRA_USERNAME": "ann.lee@acme.example",
		"GOOGLE_APPLICATION_CREDENTIALS": "/home/ann/keys/service.json", "SSH_KEY": "~/.ssh/id_ed25519", "PWD": "/tmp/" + generatedKey,
		"VIRTUAL_ENV": "/home/ann/.cache/" + generatedKey, "SOCKET": "/tmp/vscode-" + hash + ".sock", "NO_PROXY": "localhost,127.0.0.1,.svc.cluster.local",
		"HTTPS_PROXY": "http://proxy.corp.example:3128", "NODE_OPTIONS": "--max-old-space-size=4096 --enable-source-maps", "USE_AUTH": "true",
		"PGPASSWORD": "postgres", "OPENAI_API_KEY": "ollama", "BUILD": "20260128093000123456", "DESKTOP_SESSION": "ubuntu-wayland",
		"CREDENTIALS": "credentials.json", "TLS_KEY": "./server.key", "GITHUB_TOKEN": "${GITHUB_TOKEN}", "BASH_FUNC_login%%": "() { local token=$API_TOKEN; }",
		"FILTER": "Status=Open&Owner=AnnLee", "INCLUDE": "src/**/*.{ts,tsx},README*", "X-Client": "acme-billing-agent",
		"CI_COMMIT_MESSAGE": "Fix the token: refresh-flow", "BASE_IMAGE": "postgres:16@sha256:" + hash, "SECRET_NAME": "billing-prod-db",
	} {
		if got := masked(name, value, value); got != value {
			t.Errorf("%s: %s became %s", name, value, got)
		}
	}
}

func TestCredentialsAreMaskedAndNoMore(t *testing.T) {
	t.Parallel()
	const key, id = generatedKey, "3f2504e0-4f89-41d3-9a0c-0305e82c3301"
	for _, c := range []struct{ name, value, hidden, kept string }{
		{"Authorization", "Bearer plain-words", "plain-words", "Bearer "},
		{"Authorization", "Bearer sesame", "Bearer sesame", "sesame seeds"},
		{"Authorization", `Token token="plain-words"`, "plain-words", "Token token"},
		{"Authorization", basic("admin:postgres"), basic("admin:postgres")[6:], `"postgres:16" admin`},
		{"Authorization", basic("admin:postgres"), "admin:postgres", "postgres"},
		{"Authorization", basic("postgres:postgres"), "://postgres:postgres@", "chown postgres:postgres"},
		{"Authorization", basic("AC" + key + ":plain-words"), "plain-words", "AC" + key},
		{"Authorization", basic("plain-words:"), "plain-words", "Basic"},
		{"Authorization", basic(key + ":api_token"), key, "api_token"},
		{"Cookie", "theme=dark; visitor=a-long-session-name", "a-long-session-name", "dark"},
		{"X-Vendor", key, key, ""},
		{"X-Vendor", id, id, ""},
		{"X-Vendor", "p7$Kd!2m#Qx9&vL4^z", "p7$Kd!2m#Qx9&vL4^z", ""},
		{"X-Client", key, key, ""},
		{"DB_PASSWORD", "/usr/bin-words", "/usr/bin-words", ""},
		{"X-Vendor", "Bearer plain-words", "plain-words", "Bearer"},
		{"X-Vendor", "acme-prod " + key, key, "acme-prod"},
		{"X-Vendor-Key", "plain-words", "plain-words", ""},
		{"X-Session-Id", key, key, ""},
		{"X-Account", "sk_live_" + key, "sk_live_" + key, ""},
		{"VAULT_SECRET_ID", id, id, ""},
		{"AZURE_DEVOPS_PAT", "plain-words", "plain-words", ""},
		{"COSMOS_PRIMARY_KEY", key + "==", key + "==", ""},
		{"AWS_SECRET_ACCESS_KEY", "/k7Qw2Zp9/Lm4Xv8Rt1Bn6+a", "/k7Qw2Zp9/Lm4Xv8Rt1Bn6+a", ""},
		{"PGPASSWORD", "postgres", basic("ann:postgres"), "postgres:16"},
		{"PGPASSWORD", "two plain words", "two plain words", "plain"},
		{"DATABASE_URL", "postgres://app:postgres@db/orders", "://app:postgres@", "postgres://app@db/orders"},
		{"DATABASE_URL", "postgres://app:p%40ss-word@db/orders", "p@ss-word", "db/orders"},
		{"DATABASE_URL", "jdbc:sqlserver://db.example;user=reporting-1;password=plain-words", "plain-words", "db.example reporting-1"},
		{"CONNECTION", "host=db.example password=plain-words dbname=orders-1", "plain-words", "db.example orders-1"},
		{"CONNECTION", "AccountName=acme-1;AccountKey=" + key + "==", key + "==", "acme-1"},
		{"MYSQL_DSN", "app:plain-words@tcp(db:3306)/orders", "plain-words", "db:3306"},
		{"https_proxy", "ann:plain-words@proxy.example:3128", "plain-words", "proxy.example:3128"},
		{"SENTRY_DSN", "https://" + key + "@o1.sentry.example/42", key, "o1.sentry.example/42"},
		{"API_URL", "https://api.example/v1?region=eu-west-1&key=plain-words", "plain-words", "https://api.example/v1 eu-west-1"},
		{"RPC_URL", "https://rpc.example/v3/" + key, key, "https://rpc.example/v3/"},
		{"ALERTS_URL", "https://hooks.example/catch/" + id, id, "https://hooks.example/catch/"},
		{"MCP_HEADERS", `{"Authorization":"Bearer plain-words","Notion-Version":"2022-06-28"}`, "plain-words", "Bearer 2022-06-28"},
		{"GOOGLE_CREDENTIALS", `{"project_id": "acme-1", "private_key": "-----BEGIN PRIVATE KEY-----\n` + key + `\n-----END PRIVATE KEY-----\n"}`,
			key, "acme-1 -----BEGIN CERTIFICATE-----"},
		{"JAVA_OPTS", "-Xmx2g -Ddb.password=plain-words", "plain-words", "-Xmx2g"},
	} {
		if got := masked(c.name, c.value, c.hidden); !redact.HoldsMask(got) {
			t.Errorf("%s: %s leaves %s", c.name, c.value, got)
		}
		if got := masked(c.name, c.value, c.kept); got != c.kept {
			t.Errorf("%s: %s turns %s into %s", c.name, c.value, c.kept, got)
		}
	}
}

func TestAHeaderHoldsNoPathAndNoVariable(t *testing.T) {
	t.Parallel()
	for _, value := range []string{"/plain/words-1", "plain-words.json", "$PLAIN_WORDS"} {
		for name, before := range map[string]string{"X-Api-Key": "", "Authorization": "Bearer "} {
			if found := redact.HeaderCredentials(name, before+value); !slices.Contains(found, value) {
				t.Errorf("%s: %s%s gives %q", name, before, value, found)
			}
		}
		if found := redact.HeaderCredentials("X-Source", value); len(found) > 0 {
			t.Errorf("X-Source: %s gives %q", value, found)
		}
	}
}

func TestGeneratedKeysLookRandom(t *testing.T) {
	t.Parallel()
	const lower, digits, keys = "abcdefghijklmnopqrstuvwxyz", "0123456789", 2000
	upper, rng := strings.ToUpper(lower), rand.New(rand.NewPCG(1, 2))
	for _, c := range []struct {
		name, alphabet string
		length         int
	}{
		{"hex", digits + "abcdef", 32}, {"base32", upper + "234567", 26}, {"base36", lower + digits, 24},
		{"base62", lower + upper + digits, 20}, {"base64", lower + upper + digits + "+/", 40}, {"base64url", lower + upper + digits + "-_", 43},
	} {
		missed := 0
		for range keys {
			key := make([]byte, c.length)
			for i := range key {
				key[i] = c.alphabet[rng.IntN(len(c.alphabet))]
			}
			if len(redact.Credentials("X-Vendor", string(key))) == 0 {
				missed++
			}
		}
		if t.Logf("%s, %d bytes: %d of %d missed", c.name, c.length, missed, keys); missed > keys/200 {
			t.Errorf("%s: more than one in 200 is missed", c.name)
		}
	}
}
