package redistest

import (
	"net"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/toolgw/toolgw/internal/testutil/daemon"
)

// StartTLS is Start for a server whose URL takes only TLS, and only clients with
// a certificate. The folder certs holds ca.crt, leaf.crt and leaf.key; "" means no
// TLS. Addr and Client stay plain.
func StartTLS(t testing.TB, certs string, args ...string) *Server {
	t.Helper()
	s := newServer(t, args...)
	s.secure(certs)
	s.Restart()
	return s
}

// StartTLSSentinel is StartSentinel with no replicas, and servers as from StartTLS.
func StartTLSSentinel(t testing.TB, certs string) *Sentinel {
	t.Helper()
	return startSentinel(t, 0, certs)
}

// StartTLSCluster is StartCluster with no replicas, and nodes as from StartTLS.
func StartTLSCluster(t testing.TB, certs string) *Cluster {
	t.Helper()
	return startCluster(t, 0, certs)
}

func (s *Server) secure(certs string) {
	if certs == "" {
		return
	}
	s.port = strconv.Itoa(daemon.ReservePort(s.t))
	s.URL = "rediss://" + net.JoinHostPort(host, s.port) + "/0"
	s.args = append(s.args,
		"--tls-port", s.port, "--tls-replication", "yes", "--tls-cluster", "yes", "--tls-ca-cert-file", filepath.Join(certs, "ca.crt"),
		"--tls-cert-file", filepath.Join(certs, "leaf.crt"), "--tls-key-file", filepath.Join(certs, "leaf.key"),
	)
}
