//go:build unix

package launch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// systemRootFiles are where systems keep the certificates that they trust. Go reads them too, but
// does not give them out.
var systemRootFiles = []string{
	"/etc/ssl/certs/ca-certificates.crt", // Debian, Ubuntu, Arch and Alpine
	"/etc/pki/tls/certs/ca-bundle.crt",   // Fedora and Red Hat
	"/etc/ssl/ca-bundle.pem",             // SUSE
	"/etc/ssl/cert.pem",                  // macOS and the BSDs
}

// SystemRoots returns the certificates that this machine trusts, as PEM. It does not follow SSL_CERT_FILE,
// since that may name the very file that is being written.
func SystemRoots() (string, error) {
	for _, path := range systemRootFiles {
		text, err := os.ReadFile(path)
		if !errors.Is(err, fs.ErrNotExist) {
			return string(text), err
		}
	}
	return "", fmt.Errorf("this machine has no file of trusted certificates, such as %s", systemRootFiles[0])
}
