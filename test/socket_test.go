package test

import (
	"context"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/toolgw/toolgw/test/rig"
)

// socketDir returns a folder with a short path, because the length of a socket's path is
// limited.
func socketDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "s")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func TestUnixSockets(t *testing.T) {
	t.Parallel()
	tool, dir := rig.NewTool(t, nil), socketDir(t)
	agents, operators := filepath.Join(dir, "agents"), filepath.Join(dir, "admin")
	g := rig.New(t, "--config", "toolgw.yaml", "--listen", "unix:"+agents, "--admin-listen", "unix:"+operators)
	g.Configure(rig.Config{URL: tool.URL})
	g.Start()
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", agents)
	}}}
	wantRefund := func() {
		t.Helper()
		request := (&rig.Gateway{URL: "http://localhost"}).Request(t.Context(), "POST", "/refunds", refund)
		rig.Equal(t, "the answer", readWhole(t, openAnswer(t, client, request).Body), `{"id":"obj_1"}`)
		wantText(t, "the list", g.Run("calls", "list"), "POST /refunds")
	}
	wantRefund()
	info, err := os.Stat(operators)
	if err != nil {
		t.Fatal(err)
	}
	rig.Equal(t, "the mode", info.Mode(), fs.ModeSocket|0o660)

	second := func(listen string) []string {
		return []string{"serve", "--config", "toolgw.yaml", "--dir", t.TempDir(), "--listen", "unix:" + listen}
	}
	wantCommandFails(t, g, "address already in use", second(agents)...)
	file := filepath.Join(dir, "file")
	rig.Equal(t, "writing", os.WriteFile(file, nil, 0o600), nil)
	wantCommandFails(t, g, "is not a socket", second(file)...)
	wantRefund()

	g.Crash() // This leaves both socket files behind.
	wantRefund()
	tool.WantEffects(1)

	rig.Equal(t, "the exit code", g.Stop(syscall.SIGTERM), 0)
	left, _ := filepath.Glob(filepath.Join(dir, "a*"))
	rig.Equal(t, "sockets left", len(left), 0)
	wantCommandFails(t, g, operators, "health")
}

func TestTLSOnTheAdminSocket(t *testing.T) {
	t.Parallel()
	g := rig.New(t, "--config", "toolgw.yaml", "--admin-listen", "unix:"+filepath.Join(socketDir(t), "admin"))
	newTestAuthority(t).writeTo(g)
	g.Configure(rig.Config{URL: rig.NewTool(t, nil).URL, Top: "admin: {tls: {cert_file: leaf.crt, key_file: leaf.key}}"})
	g.Start()
	// The TLS handshake runs over the socket as far as checking the host name. It fails there,
	// because this certificate names only an IP address.
	wantCommandFails(t, g, "wanted to match localhost", "health", "--admin-ca", "ca.crt")
}

func TestFolderWithNoGatewayIsExplained(t *testing.T) {
	t.Parallel()
	g := rig.New(t)
	g.Env = []string{"TOOLGW_ADMIN_LISTEN=unix:" + filepath.Join(socketDir(t), "none")} // in place of the default port
	wantCommandFails(t, g, "no `toolgw stdio` is running in "+g.Dir, "calls", "list", "--dir", g.Dir)
}
