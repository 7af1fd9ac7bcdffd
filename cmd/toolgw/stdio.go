package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolgw/toolgw/gateway"
	"github.com/toolgw/toolgw/internal/cli/launch"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/mcp/bridge"
	"github.com/toolgw/toolgw/internal/ops/admin"
)

func newStdio() *cobra.Command {
	var o gateway.Options
	var remote string
	cmd := &cobra.Command{
		Use:   "stdio ([--config FILE] -- COMMAND... | --url URL)",
		Short: "Wrap an MCP server for a client that can only launch commands",
		Long: "Start COMMAND as a stdio MCP server, and serve it through a gateway on standard\ninput and output. " +
			"It gets this environment, less the variables TOOLGW_*.\n\n" +
			"With --url, connect the client to an MCP upstream of a running gateway instead.\nTOOLGW_TOKEN holds the agent's token.",
		Example: "  toolgw stdio -- npx -y @modelcontextprotocol/server-filesystem ~/notes\n  toolgw stdio --url http://127.0.0.1:8080/notes",
		Args: func(cmd *cobra.Command, args []string) error {
			if remote == "" {
				return cobra.MinimumNArgs(1)(cmd, args)
			}
			if len(args) > 0 {
				return errors.New("give either --url or a command")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, around, err := joinLaunch(cmd.Context())
			if err != nil {
				return fmt.Errorf("joining the launch of toolgw run: %w", err)
			}
			if remote != "" {
				return bridge.ServeRemote(ctx, remote, secret.New(tokenFor(remote, around)), cmd.InOrStdin(), cmd.OutOrStdout())
			}
			o = withEnvironment(o)
			o.Command, o.Upstream, o.Protocol = args, "", ""
			return serveStdio(ctx, cmd, o, around)
		},
		DisableFlagsInUseLine: true,
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringVar(&o.ConfigFile, "config", "", "take rules, the store and the settings of its MCP upstream from this `file` [TOOLGW_CONFIG]")
	flags.StringVar(&o.AdminListen, "admin-listen", "", "the operators' `address`; default a free port on 127.0.0.1 [TOOLGW_ADMIN_LISTEN]")
	flags.StringVar(&o.Dir, "dir", "", "the embedded store's `folder`; default one for COMMAND and this folder, in your state folder [TOOLGW_DIR]")
	flags.StringVar(&o.Redis, "redis", "", "use the Redis at this `URL` as the store [TOOLGW_REDIS]")
	addModeFlag(cmd, &o)
	flags.StringVar(&remote, "url", "", "start no server, and connect to the upstream at this `URL` of a running gateway")
	addLogFlags(cmd)
	for _, local := range []string{"config", "admin-listen", "dir", "redis"} {
		cmd.MarkFlagsMutuallyExclusive("url", local)
	}
	cmd.MarkFlagsMutuallyExclusive("dir", "redis")
	return cmd
}

func serveStdio(ctx context.Context, cmd *cobra.Command, o gateway.Options, around *launch.Enclosing) (err error) {
	if _, err := exec.LookPath(o.Command[0]); err != nil {
		return fmt.Errorf("the command cannot start: %w", err)
	}
	logQueue, err := startLog(cmd)
	if err != nil {
		return err
	}
	defer logQueue.Flush()
	o.Log = logQueue.Logger()

	ctx, g, err := openWrapper(ctx, o, around)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, g.Close()) }()
	return g.ServeStdio(ctx, cmd.InOrStdin(), cmd.OutOrStdout(), func(adminURL, dir string) {
		logQueue.Do(func() {
			cmd.PrintErrln("toolgw: to see this server's calls, run: toolgw calls list " + flagsToReach(o.ConfigFile, adminURL, dir))
		})
	})
}

// flagsToReach returns the flags with which an operator command finds this `toolgw stdio`.
func flagsToReach(configFile, adminURL, dir string) string {
	flags := "--admin " + adminURL
	if dir != "" {
		flags = "--dir " + shellWord(dir)
	}
	if path, err := filepath.Abs(configFile); configFile != "" && err == nil {
		flags += " --config " + shellWord(path)
	}
	return flags
}

var plainWord = regexp.MustCompile(`^[\w./:@+-]+$`)

func shellWord(word string) string {
	switch {
	case plainWord.MatchString(word):
		return word
	case runtime.GOOS == "windows":
		return `"` + word + `"`
	default:
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
}

// loadAnyConfig is loadConfig, but also accepts a file for `toolgw stdio`, which lacks the command
// of its upstream.
func loadAnyConfig(input config.Input) (*config.Config, error) {
	cfg, err := loadConfig(input)
	if err == nil {
		return cfg, nil
	}
	if wrapped, again := config.ForCommand([]string{"any"}, input, config.Overrides{Secret: os.Getenv("TOOLGW_SECRET")}); again == nil {
		return wrapped, nil
	}
	return nil, err
}

// stdioAdminURL returns the admin URL of the `toolgw stdio` that is serving a client from the store in
// dir, or "" if there is none.
func stdioAdminURL(dir string) string {
	if dir == "" {
		return ""
	}
	address, _ := os.ReadFile(admin.AddressFile(dir))
	return strings.TrimSpace(string(address))
}
