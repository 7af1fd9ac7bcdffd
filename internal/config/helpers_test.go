package config

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/toolgw/toolgw/internal/config/route"
	"github.com/toolgw/toolgw/internal/config/secret"
)

const (
	oneUpstream = "upstreams: {a: {url: 'http://a.test'}}\n"
	minimal     = "auth: {}\n" + oneUpstream
	// inUpstream ends on line 4, ready for keys indented by four.
	inUpstream = "auth: {}\nupstreams:\n  a:\n    url: http://a.test\n"
)

// long makes a value that is long enough for any secret.
func long(word string) string { return word + strings.Repeat("-x", 16) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func parse(t *testing.T, text string) *Config {
	t.Helper()
	return parseIn(t, "/etc/toolgw", text, Overrides{})
}

func parseIn(t *testing.T, dir, text string, o Overrides) *Config {
	t.Helper()
	c, err := Parse([]byte(text), "c.yaml", dir, o)
	if err != nil {
		t.Fatalf("%v\nin:\n%s", err, text)
	}
	return c
}

// wantError requires exactly one error, which holds want.
func wantError(t *testing.T, dir, text string, o Overrides, want string) {
	t.Helper()
	_, err := Parse([]byte(text), "c.yaml", dir, o)
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
		t.Errorf("for:\n%.300s\n got: %v\nwant: %s", text, err, want)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	diff := cmp.Diff(want, got,
		cmpopts.EquateEmpty(),
		cmpopts.IgnoreFields(Tool{}, "Upstream"),
		cmpopts.IgnoreTypes(setup{}),
		cmpopts.IgnoreFields(Upstream{}, "Routes"), // made of its tools
		cmp.Transformer("reveal", secret.Text.Reveal),
		cmp.Comparer(func(a, b *url.URL) bool { return a == b || a != nil && b != nil && a.String() == b.String() }),
		cmp.Comparer(func(a, b *route.Pattern) bool { return a == b || a != nil && b != nil && a.String() == b.String() }),
	)
	if diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func secrets(values ...string) []secret.Text {
	var texts []secret.Text
	for _, v := range values {
		texts = append(texts, secret.New(v))
	}
	return texts
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func toPEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func publicPEM(key crypto.PublicKey) string {
	return toPEM("PUBLIC KEY", must(x509.MarshalPKIXPublicKey(key)))
}

// selfSigned returns a certificate for the name a.test, and its key, as PEM.
func selfSigned() (cert, key string) {
	private := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{DNSNames: []string{"a.test"}, NotAfter: time.Now().Add(time.Hour)}
	der := must(x509.CreateCertificate(rand.Reader, template, template, private.Public(), private))
	return toPEM("CERTIFICATE", der), toPEM("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(private)))
}
