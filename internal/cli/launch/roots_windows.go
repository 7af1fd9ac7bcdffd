package launch

import (
	"encoding/pem"
	"fmt"
	"unsafe"

	"golang.org/x/sys/windows"
)

// SystemRoots returns the certificates that this machine trusts, as PEM.
func SystemRoots() (string, error) {
	roots, err := windows.CertOpenSystemStore(0, windows.StringToUTF16Ptr("ROOT"))
	if err != nil {
		return "", fmt.Errorf("opening this machine's trusted certificates: %w", err)
	}
	defer windows.CertCloseStore(roots, 0) //nolint:errcheck // it was only read
	var text []byte
	for c, _ := windows.CertEnumCertificatesInStore(roots, nil); c != nil; c, _ = windows.CertEnumCertificatesInStore(roots, c) {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: unsafe.Slice(c.EncodedCert, c.Length)})...)
	}
	return string(text), nil
}
