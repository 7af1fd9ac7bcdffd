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

// operator holds the flags that all operator commands share.
type operator struct {
	url, token, configFile, dir string
	tls                         clientTLS
	json                        bool
	reason                      string
	// guessed explains an address that was taken for want of a better one.
	guessed string
}

// bind makes cmd an operator command.
func (o *operator) bind(cmd *cobra.Command, run func(*cobra.Command, *admin.Client, []string) error) *cobra.Command {
	flags := cmd.Flags()
	flags.StringVar(&o.url, "admin", "", "the admin API's `URL`, or unix:PATH; default http://127.0.0.1:8081 [TOOLGW_ADMIN]")
	flags.StringVar(&o.token, "token", "", "an operator's token; not needed beside a default local gateway [TOOLGW_ADMIN_TOKEN]")
	flags.StringVar(&o.configFile, "config", "", "find the admin API and its derived token through this config `file` [TOOLGW_CONFIG]")
	flags.StringVar(&o.dir, "dir", "", "find the token, and the admin API of toolgw stdio, in this store `folder` [TOOLGW_DIR]")
	o.tls.bind(cmd)
	flags.BoolVar(&o.json, "json", false, "print one JSON object a line")
	if cmd.Args == nil {
		cmd.Args = cobra.NoArgs
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, err := o.client()
		if err != nil {
			return err
		}
		err = run(cmd, client, args)
		if refusal, ok := errors.AsType[*admin.Error](err); ok && refusal.Status == http.StatusUnauthorized {
			return fmt.Errorf("%w; give --token or TOOLGW_ADMIN_TOKEN, or run this in the gateway's folder", err)
		}
		if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" && o.guessed != "" {
			return fmt.Errorf("%w; %s", err, o.guessed)
		}
		return err
	}
	return cmd
}

// bindChange is bind for a command that changes something.
func (o *operator) bindChange(cmd *cobra.Command, run func(*cobra.Command, *admin.Client, []string) error) *cobra.Command {
	cmd.Flags().StringVar(&o.reason, "reason", "", "why, for the audit log")
	return o.bind(cmd, run)
}

func (o *operator) client() (*admin.Client, error) {
	url, token := cmp.Or(o.url, os.Getenv("TOOLGW_ADMIN")), secret.New(cmp.Or(o.token, os.Getenv("TOOLGW_ADMIN_TOKEN")))
	local := &config.Config{Admin: config.Admin{Listen: config.DefaultAdminListen}, Store: config.Store{Dir: config.DefaultDir}}
	if file := cmp.Or(o.configFile, os.Getenv("TOOLGW_CONFIG")); file != "" && (url == "" || token.IsZero()) {
		var err error
		if local, err = loadAnyConfig(file); err != nil {
			return nil, err
		}
	}
	dir := cmp.Or(o.dir, os.Getenv("TOOLGW_DIR"))
	if url == "" {
		url = leftAddress(cmp.Or(dir, local.Store.Dir))
	}
	if url == "" {
		if url = localURL(local.Admin); dir != "" {
			o.guessed = "no `toolgw stdio` is running in " + dir + ", so the default address was tried; " +
				"for a `toolgw serve` elsewhere, give --admin or --config"
		}
	}
	tlsConfig, err := o.tls.load()
	if err != nil {
		return nil, err
	}
	dialer := &net.Dialer{Timeout: connectTime}
	dial := dialer.DialContext
	if path, ok := strings.CutPrefix(url, config.UnixPrefix); ok {
		url, dial = "localhost", func(ctx context.Context, _, _ string) (net.Conn, error) { return dialer.DialContext(ctx, "unix", path) }
		if local.Admin.TLS != nil || tlsConfig.RootCAs != nil || tlsConfig.Certificates != nil {
			url = "https://localhost"
		}
	}
	if !strings.Contains(url, "://") {
		url = "http://" + url
	}
	if token.IsZero() {
		token = o.derivedToken(local)
	}
	return &admin.Client{URL: url, Token: token, HTTP: &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, DialContext: dial,
			TLSClientConfig: tlsConfig, TLSHandshakeTimeout: connectTime,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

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

// derivedToken is zero if no secret is at hand. The gateway's refusal then says
// what is needed.
func (o *operator) derivedToken(cfg *config.Config) secret.Text {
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
