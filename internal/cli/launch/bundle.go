package launch

import (
	"encoding/pem"
	"os"
	"strings"
)

// bundleWith returns the gateway's certificates, followed by all that the command would have trusted without
// it. Most trust variables replace the system's roots, which are still needed for hosts that are passed.
func bundleWith(ca string) string {
	roots, _ := SystemRoots() // a machine may have none
	texts, read := []string{ca, roots}, map[string]bool{"": true}
	for _, name := range trustVariables {
		if path := os.Getenv(name); !read[path] {
			text, _ := os.ReadFile(path) // the command could not have read it either
			texts, read[path] = append(texts, string(text)), true
		}
	}
	return CertificatesIn(strings.Join(texts, "\n"))
}

// CertificatesIn returns the certificates in PEM text, each once, without whatever stands between them.
func CertificatesIn(text string) string {
	var kept []byte
	seen := map[string]bool{}
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" && !seen[string(block.Bytes)] {
			seen[string(block.Bytes)] = true
			kept = append(kept, pem.EncodeToMemory(&pem.Block{Type: block.Type, Bytes: block.Bytes})...)
		}
	}
	return string(kept)
}
