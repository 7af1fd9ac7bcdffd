package main

import (
	"cmp"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/toolgw/toolgw/gateway"
)

func newServe() *cobra.Command {
	var o gateway.Options
	cmd := &cobra.Command{
		Use:   "serve (--config FILE | --upstream URL)",
		Short: "Run the gateway",
		Long: "Run the gateway until SIGTERM or Ctrl-C. SIGHUP, or a change to its files, reloads the config.\n\n" +
			"Each flag can be given as the variable in brackets instead. TOOLGW_SECRET stands\nin for a config's secret.",
		Example: "  toolgw serve --upstream https://api.example.com\n  toolgw serve --config toolgw.yaml",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return serve(cmd, withEnvironment(o)) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.ConfigFile, "config", "", "the config `file` [TOOLGW_CONFIG]")
	flags.StringVar(&o.Upstream, "upstream", "", "front the API at this `URL`, with no file and no authentication [TOOLGW_UPSTREAM]")
	flags.StringVar(&o.Protocol, "protocol", "", "what --upstream speaks: http (the default) or mcp [TOOLGW_PROTOCOL]")
	flags.StringVar(&o.Listen, "listen", "", "the agents' `address`; default 127.0.0.1:8080 [TOOLGW_LISTEN]")
	flags.StringVar(&o.AdminListen, "admin-listen", "", "the operators' `address`; default 127.0.0.1:8081 [TOOLGW_ADMIN_LISTEN]")
	flags.StringVar(&o.Dir, "dir", "", "the embedded store's `folder`; default ./toolgw-data [TOOLGW_DIR]")
	flags.StringVar(&o.Redis, "redis", "", "use the Redis at this `URL` as the store [TOOLGW_REDIS]")
	addLogFlags(cmd)
	cmd.MarkFlagsMutuallyExclusive("config", "upstream")
	cmd.MarkFlagsMutuallyExclusive("dir", "redis")
	return cmd
}

// withEnvironment fills in from environment variables the options that no flag has set. A flag
// also overrides the variable of its alternative: with --dir, TOOLGW_REDIS is ignored.
func withEnvironment(o gateway.Options) gateway.Options {
	if o.ConfigFile == "" && o.Upstream == "" {
		o.ConfigFile, o.Upstream = os.Getenv("TOOLGW_CONFIG"), os.Getenv("TOOLGW_UPSTREAM")
	}
	if o.Upstream != "" {
		o.Protocol = cmp.Or(o.Protocol, os.Getenv("TOOLGW_PROTOCOL"))
	}
	if o.Dir == "" && o.Redis == "" {
		o.Redis = os.Getenv("TOOLGW_REDIS")
		if o.Redis == "" {
			o.Dir = os.Getenv("TOOLGW_DIR")
		}
	}
	o.Listen = cmp.Or(o.Listen, os.Getenv("TOOLGW_LISTEN"))
	o.AdminListen = cmp.Or(o.AdminListen, os.Getenv("TOOLGW_ADMIN_LISTEN"))
	o.Secret = os.Getenv("TOOLGW_SECRET")
	return o
}

func serve(cmd *cobra.Command, o gateway.Options) (err error) {
	if o.ConfigFile == "" && o.Upstream == "" {
		return errors.New("say what to serve: --upstream URL or --config FILE (or TOOLGW_UPSTREAM or TOOLGW_CONFIG)")
	}
	logQueue, err := startLog(cmd)
	if err != nil {
		return err
	}
	defer logQueue.Flush()
	o.Log = logQueue.Logger()

	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)

	go conserveMemory(cmd.Context())

	g, err := gateway.Open(cmd.Context(), o)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, g.Close()) }()

	agentURL, adminURL, err := g.Listen()
	if err != nil {
		return err
	}
	go func() {
		for range hangUps {
			_ = g.Reload(cmd.Context()) // it logs its outcome
		}
	}()
	o.Log.Info("listening", "agents", agentURL, "admin", adminURL)
	return g.Serve(cmd.Context())
}
