package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

const connectTime = 10 * time.Second

// operatorFlags holds the flags that all operator commands share.
type operatorFlags struct {
	url, token, configFile, dir string
	tls                         clientTLS
	json                        bool
	reason                      string
	// guessed is set if the default address is used because no other was found. It explains that
	// when the connection fails.
	guessed string
	// started is set if the gateway is that of `toolgw run`, and was started for this command.
	started bool
}

// bind adds the shared flags to cmd, and makes it call run with a client of the admin API.
func (o *operatorFlags) bind(cmd *cobra.Command, run func(*cobra.Command, *admin.Client, []string) error) *cobra.Command {
	flags := cmd.Flags()
	flags.StringVar(&o.url, "admin", "", "the admin API's `URL`, or unix:PATH; default http://127.0.0.1:8081 [TOOLGW_ADMIN]")
	flags.StringVar(&o.token, "token", "", "an operator's token or ID token; not needed beside a gateway with no admin.operators [TOOLGW_ADMIN_TOKEN]")
	flags.StringVar(&o.configFile, "config", "", "find the admin API and its derived token through this config `file` [TOOLGW_CONFIG]")
	flags.StringVar(&o.dir, "dir", "", "find the token, and the admin API of toolgw run or stdio, in this store `folder` [TOOLGW_DIR]")
	o.tls.bind(cmd)
	flags.BoolVar(&o.json, "json", false, "print one JSON object a line")
	if cmd.Args == nil {
		cmd.Args = cobra.NoArgs
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, leave, err := o.visitOwn(cmd)
		if leave != nil {
			defer leave()
		} else if err == nil {
			client, err = o.client()
		}
		if err != nil {
			return err
		}
		client.Warn = func(warning string) { cmd.PrintErrln("warning:", printable(warning)) }
		return o.explain(run(cmd, client, args), client)
	}
	return cmd
}

// explain adds advice to an error that comes from a wrong token or address.
func (o *operatorFlags) explain(err error, client *admin.Client) error {
	if refusal, ok := errors.AsType[*admin.Error](err); ok && refusal.Status == http.StatusUnauthorized {
		return fmt.Errorf("%w; %s", err, o.tokenAdvice(client))
	}
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" && o.guessed != "" {
		return fmt.Errorf("%w; %s", err, o.guessed)
	}
	return err
}

// tokenAdvice says what to do after the gateway has refused the client's token.
func (o *operatorFlags) tokenAdvice(client *admin.Client) string {
	const give = "give --token or TOOLGW_ADMIN_TOKEN a token from the gateway's admin.operators, or an ID token if it has admin.oidc"
	switch {
	case o.givenToken() != "":
		return "check the value of --token or TOOLGW_ADMIN_TOKEN"
	case client.Token.IsZero():
		return give + ". If it has no admin.operators, give its --config or --dir instead"
	default:
		return give + ". The token that was derived from the secret works only for a gateway with that secret and no admin.operators"
	}
}

// adminURL returns the admin API that a flag or the environment names, or "".
func (o *operatorFlags) adminURL() string { return cmp.Or(o.url, os.Getenv("TOOLGW_ADMIN")) }

func (o *operatorFlags) givenToken() string { return cmp.Or(o.token, os.Getenv("TOOLGW_ADMIN_TOKEN")) }

// bindChange is bind for a command that changes something. It adds --reason.
func (o *operatorFlags) bindChange(cmd *cobra.Command, run func(*cobra.Command, *admin.Client, []string) error) *cobra.Command {
	cmd.Flags().StringVar(&o.reason, "reason", "", "why, for the audit log")
	return o.bind(cmd, run)
}

// client finds the admin API and a token for it. Each comes from its flag, or else from its
// environment variable, or else from the config and the store's folder of a local gateway.
func (o *operatorFlags) client() (*admin.Client, error) {
	url, token := o.adminURL(), secret.New(o.givenToken())
	local := &config.Config{Admin: config.Admin{Listen: config.DefaultAdminListen}, Store: config.Store{Dir: config.DefaultDir}}
	if input := configInput(o.configFile); !input.IsZero() && (url == "" || token.IsZero()) {
		loaded, err := loadAnyConfig(input)
		if err != nil {
			return nil, err
		}
		local = loaded
	}
	if url == "" {
		url = o.findURL(local)
	}
	if token.IsZero() {
		token = o.derivedToken(local)
	}
	return o.connect(url, token, local.Admin.TLS != nil)
}

// connect returns a client of the admin API at url. secure says that a Unix socket is known to speak TLS.
func (o *operatorFlags) connect(url string, token secret.Text, secure bool) (*admin.Client, error) {
	tlsConfig, err := o.tls.load()
	if err != nil {
		return nil, err
	}
	dialer := &net.Dialer{Timeout: connectTime}
	dial := dialer.DialContext
	if path, ok := strings.CutPrefix(url, config.UnixPrefix); ok {
		url, dial = "localhost", func(ctx context.Context, _, _ string) (net.Conn, error) { return dialer.DialContext(ctx, "unix", path) }
		if secure || tlsConfig.RootCAs != nil || tlsConfig.Certificates != nil {
			url = "https://localhost"
		}
	}
	if !strings.Contains(url, "://") {
		url = "http://" + url
	}
	return &admin.Client{URL: url, Token: token, HTTP: &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, DialContext: dial,
			TLSClientConfig: tlsConfig, TLSHandshakeTimeout: connectTime,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// findURL returns the admin URL of the `toolgw stdio` that runs on the store's folder, or else
// that of the local config.
func (o *operatorFlags) findURL(local *config.Config) string {
	dir := cmp.Or(o.dir, os.Getenv("TOOLGW_DIR"))
	if url := stdioAdminURL(cmp.Or(dir, local.Store.Dir)); url != "" {
		return url
	}
	if dir != "" {
		o.guessed = "no `toolgw stdio` is running in " + dir + ", so the default address was tried; " +
			"for a `toolgw serve` elsewhere, give --admin or --config"
	}
	return localURL(local.Admin)
}

// localURL returns the URL at which this machine reaches the admin listener of a config.
func localURL(cfg config.Admin) string {
	address := cmp.Or(os.Getenv("TOOLGW_ADMIN_LISTEN"), cfg.Listen)
	if strings.HasPrefix(address, config.UnixPrefix) {
		return address
	}
	if host, port, err := net.SplitHostPort(address); err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
		address = "127.0.0.1:" + port
	}
	if cfg.TLS != nil {
		return "https://" + address
	}
	return "http://" + address
}

// derivedToken returns the operator's token that is derived from the gateway's secret. If it finds
// no secret it returns no token, and the gateway's refusal then says what is needed.
func (o *operatorFlags) derivedToken(cfg *config.Config) secret.Text {
	s := secret.New(os.Getenv("TOOLGW_SECRET"))
	if len(cfg.Secrets) > 0 {
		s = cfg.Secrets[0]
	}
	if s.IsZero() {
		s, _ = keyring.ReadSecret(cmp.Or(o.dir, os.Getenv("TOOLGW_DIR"), cfg.Store.Dir))
	}
	if s.IsZero() {
		return s
	}
	return keyring.OperatorToken(s)
}
