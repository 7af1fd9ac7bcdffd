package config

import (
	"crypto"
	"crypto/ecdh"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
)

func TestMutualTLS(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"server", "client"} {
		cert, key := selfSigned()
		writeFile(t, filepath.Join(dir, name+".crt"), "\uFEFF"+strings.ReplaceAll(cert, "\n", "\r\n"))
		writeFile(t, filepath.Join(dir, name+".key"), key)
	}
	c := parseIn(t, dir, `
auth: {}
tls: {cert_file: server.crt, key_file: server.key, client_ca_file: client.crt}
admin: {listen: ":1", tls: {cert_file: server.crt, key_file: server.key}}
upstreams:
  a: {url: "https://a", tls: {ca_file: server.crt, server_name: a.test, cert_file: client.crt, key_file: client.key}}
  b: {url: "https://b", tls: {ca_file: server.crt, server_name: a.test}}
  c: {url: "https://c", tls: {ca_file: client.crt, server_name: a.test, cert_file: client.crt, key_file: client.key}}
`, Overrides{})
	equal(t, c.Warnings, nil)
	equal(t, []uint16{c.TLS.MinVersion, c.Upstreams[0].TLS.MinVersion}, []uint16{tls.VersionTLS12, tls.VersionTLS12})

	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.TLS, server.Config.ErrorLog = c.TLS, log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	for _, u := range c.Upstreams {
		client := http.Client{Transport: &http.Transport{TLSClientConfig: u.TLS}}
		resp, err := client.Get(server.URL)
		if err == nil {
			_ = resp.Body.Close()
		}
		if (err == nil) != (u.Name == "a") {
			t.Errorf("with the TLS of upstream %s: %v", u.Name, err)
		}
	}

	for text, want := range map[string]string{
		minimal + "tls: {cert_file: server.crt, key_file: client.key}": "does not make a pair",
		minimal + "tls: {cert_file: server.crt}":                       "tls.key_file: is required",
		inUpstream + "    tls: {cert_file: client.crt}":                "key_file: is required with cert_file",
		inUpstream + "    tls: {ca_file: client.key}":                  "holds no certificate",
		inUpstream + "    tls: {ca_file: none}":                        "cannot read " + filepath.Join(dir, "none"),
	} {
		wantError(t, dir, text, Overrides{}, want)
	}
}

func TestPublicKeyFile(t *testing.T) {
	const text = oneUpstream + "auth: {jwt: {issuer: i, audience: a, public_key_file: k.pem}}"
	dir := t.TempDir()
	cert, private := selfSigned()
	rsaKey := &must(rsa.GenerateKey(rand.Reader, 2048)).PublicKey
	edKey := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)).Public()
	ecKey := must(tls.X509KeyPair([]byte(cert), []byte(private))).Leaf.PublicKey

	writeFile(t, filepath.Join(dir, "k.pem"), publicPEM(rsaKey)+toPEM("RSA PUBLIC KEY", x509.MarshalPKCS1PublicKey(rsaKey))+publicPEM(edKey)+cert)
	equal(t, parseIn(t, dir, text, Overrides{}).Auth.Issuers[0].PublicKeys, []crypto.PublicKey{rsaKey, rsaKey, edKey, ecKey})

	for want, content := range map[string]string{
		"holds a private key":    cert + private,
		"RSA key of 1024 bits":   publicPEM(must(rsa.GenerateKey(rand.Reader, 1024)).Public()),
		"not RSA, EC or Ed25519": publicPEM(must(ecdh.X25519().GenerateKey(rand.Reader)).Public()),
		"not a valid public key": toPEM("PUBLIC KEY", []byte("junk")),
		"is not PEM":             `{"keys": []}`,
	} {
		writeFile(t, filepath.Join(dir, "k.pem"), content)
		wantError(t, dir, text, Overrides{}, want)
	}
}
