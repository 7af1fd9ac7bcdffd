package test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/store/keyring"
	"github.com/toolgw/toolgw/test/rig"
)

func TestOwnGatewayIsAProxyThoughItsConfigDoesNotSaySo(t *testing.T) {
	t.Parallel()
	tool, other, dir := rig.NewTool(t, nil), rig.NewTool(t, nil), t.TempDir()
	w := newWorkstation(t, fmt.Sprintf(`TOOLGW_CONFIG_YAML={auth: {}, listen: "127.0.0.1:0", admin: {listen: "127.0.0.1:0"},
		upstreams: {api: {url: %q, tools: {pay: {match: POST /payouts}}}}}`, tool.URL))
	for range 2 {
		a := w.hold("--run", "r1", "--dir", dir)
		wantWithin(t, "a payout", a.call("POST", tool.URL+"/payouts", refund), "201", "obj_1")
		wantWithin(t, "a write to another host", a.call("POST", other.URL+"/letters", refund), "201", "obj_1")
		wantWithin(t, "a call that the config does not allow", a.call("POST", tool.URL+"/refunds", refund), "403")
		a.exit(0)
	}
	tool.WantEffects(1)
	other.WantEffects(1)
}

func TestRunSaysThatItLeavesAConfigUnread(t *testing.T) {
	t.Parallel()
	j := newWorkstation(t).prepare("run", "--", "true")
	rig.Equal(t, "writing", os.WriteFile(filepath.Join(j.cmd.Dir, "toolgw.yaml"), []byte("not a config"), 0o600), nil)
	j.start().wantEnd("exit status 0").wantSaid("give --config toolgw.yaml")
}

func TestRunKeepsItsFilesAndSecretsPrivate(t *testing.T) {
	t.Parallel()
	w := newWorkstation(t)
	a := w.hold()
	gateway := w.gatewayProcess()
	rig.Equal(t, "the launch's folder is in the home", strings.HasPrefix(a.env["SSL_CERT_FILE"], w.home), true)
	if runtime.GOOS == "linux" && os.Geteuid() != 0 {
		_, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", gateway))
		rig.Equal(t, "the gateway's environment is hidden", os.IsPermission(err), true)
	}
	a.exit(0)
	rig.Equal(t, "looking for the gateway's process", syscall.Kill(gateway, 0), error(syscall.ESRCH))

	kept, err := keyring.ReadSecret(w.store())
	rig.Equal(t, "reading the secret", err, nil)
	for _, s := range []secret.Text{kept, keyring.OperatorToken(kept), secret.New(rig.OperatorToken)} {
		w.env = append(w.env, "COPY="+s.Reveal(), "TOOLGW_ADMIN_TOKEN="+rig.OperatorToken)
		rig.Equal(t, "the command has a copy", strings.Contains(w.do("run", "--token", "another", "env"), s.Reveal()), false)
	}
}
