package config

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"github.com/toolgw/toolgw/internal/config/textfile"
)

const minRSABits = 2048

// pemReader reads the certificates and keys that a config names.
type pemReader struct {
	report *report
	folder folder
}

func (p pemReader) serverTLS(f field[serverTLS]) *tls.Config {
	if !f.set {
		return nil
	}
	c := &tls.Config{MinVersion: tls.VersionTLS12, Certificates: p.keyPair(f.value.CertFile, f.value.KeyFile)}
	if ca := f.value.ClientCAFile; ca.set {
		c.ClientCAs, c.ClientAuth = p.certPool(ca), tls.RequireAndVerifyClientCert
	}
	return c
}

func (p pemReader) clientTLS(f field[clientTLS]) *tls.Config {
	if !f.set {
		return nil
	}
	c := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: f.value.ServerName.value}
	if ca := f.value.CAFile; ca.set {
		c.RootCAs = p.certPool(ca)
	}
	switch cert, key := f.value.CertFile, f.value.KeyFile; {
	case cert.set && key.set:
		c.Certificates = p.keyPair(cert, key)
	case cert.set:
		p.report.fail(key.origin, "is required with cert_file")
	case key.set:
		p.report.fail(cert.origin, "is required with key_file")
	}
	return c
}

// read returns the text of a PEM file, or nil after an error.
func (p pemReader) read(f field[string]) []byte {
	if strings.Contains(f.value, "-----") || strings.Contains(f.value, "\n") {
		p.report.fail(f.origin, "must be the path of a file, not its content")
		return nil
	}
	path := p.folder.path(f.value)
	data, err := p.folder.sources.read(path)
	if err != nil {
		if len(f.filled) > 0 && f.filled[0].value == f.value {
			path = "the file that its ${} names" // the variable may hold the private key in place of its path
		}
		p.report.fail(f.origin, "cannot read %s: %v", path, err)
		return nil
	}
	data = textfile.UnixLineEnds(textfile.WithoutBOM(data)) // the comments between blocks may be in any encoding
	if block, _ := pem.Decode(data); block == nil {
		p.report.fail(f.origin, "the file is not PEM, which has a line that starts with -----BEGIN")
		return nil
	}
	return data
}

func (p pemReader) keyPair(certFile, keyFile field[string]) []tls.Certificate {
	cert, key := p.read(certFile), p.read(keyFile)
	if cert == nil || key == nil {
		return nil
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		p.report.fail(keyFile.origin, "does not make a pair with cert_file: %v", err)
	}
	return []tls.Certificate{pair}
}

func (p pemReader) certPool(f field[string]) *x509.CertPool {
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(p.read(f)) {
		p.report.fail(f.origin, "the file holds no certificate")
	}
	return pool
}

func (p pemReader) publicKeys(f field[string]) []crypto.PublicKey {
	var keys []crypto.PublicKey
	for block, rest := pem.Decode(p.read(f)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "EC PARAMETERS" {
			continue
		}
		key, err := parsePublicKey(block)
		if err == nil {
			err = checkPublicKey(key)
		}
		if err != nil {
			p.report.fail(f.origin, "%v", err)
		}
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		p.report.fail(f.origin, "the file holds no public key or certificate")
	}
	return keys
}

func parsePublicKey(block *pem.Block) (key crypto.PublicKey, err error) {
	switch {
	case strings.Contains(block.Type, "PRIVATE"):
		return nil, errors.New("the file holds a private key; give only the public one, from: openssl pkey -in FILE -pubout")
	case block.Type == "CERTIFICATE":
		var cert *x509.Certificate
		if cert, err = x509.ParseCertificate(block.Bytes); err == nil {
			key = cert.PublicKey
		}
	case block.Type == "RSA PUBLIC KEY":
		key, err = x509.ParsePKCS1PublicKey(block.Bytes)
	default:
		key, err = x509.ParsePKIXPublicKey(block.Bytes)
	}
	if err != nil {
		return nil, errors.New("the file holds a block that is not a valid public key or certificate")
	}
	return key, nil
}

func checkPublicKey(key crypto.PublicKey) error {
	switch key := key.(type) {
	case *rsa.PublicKey:
		if bits := key.N.BitLen(); bits < minRSABits {
			return fmt.Errorf("the file holds an RSA key of %d bits; it needs %d or more", bits, minRSABits)
		}
	case *ecdsa.PublicKey, ed25519.PublicKey:
	default:
		return errors.New("the file holds a key that is not RSA, EC or Ed25519")
	}
	return nil
}
