package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"

	"github.com/spf13/cobra"
)

// clientTLS holds the flags for reaching an admin listener whose certificate comes from a private
// authority, or that asks for a client certificate.
type clientTLS struct{ ca, cert, key string }

func (c *clientTLS) bind(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&c.ca, "admin-ca", "", "trust the authorities in this PEM `file` for the admin API [TOOLGW_ADMIN_CA]")
	flags.StringVar(&c.cert, "admin-cert", "", "a client certificate `file` for the admin API [TOOLGW_ADMIN_CERT]")
	flags.StringVar(&c.key, "admin-key", "", "that certificate's key `file` [TOOLGW_ADMIN_KEY]")
}

func (c *clientTLS) load() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if file := cmp.Or(c.ca, os.Getenv("TOOLGW_ADMIN_CA")); file != "" {
		text, err := os.ReadFile(file)
		if err != nil {
			return nil, fmt.Errorf("--admin-ca: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("--admin-ca: %s holds no PEM certificate", file)
		}
	}
	cert, key := cmp.Or(c.cert, os.Getenv("TOOLGW_ADMIN_CERT")), cmp.Or(c.key, os.Getenv("TOOLGW_ADMIN_KEY"))
	if cert == "" && key == "" {
		return config, nil
	}
	pair, err := tls.LoadX509KeyPair(cert, cmp.Or(key, cert))
	if err != nil {
		return nil, fmt.Errorf("--admin-cert and --admin-key: %w", err)
	}
	config.Certificates = []tls.Certificate{pair}
	return config, nil
}
