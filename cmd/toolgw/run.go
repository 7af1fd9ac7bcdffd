package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/cli/launch"
	"github.com/toolgw/toolgw/internal/cli/owngateway"
)

// statusNoLaunch is the exit status when toolgw itself fails, as that of env and timeout is.
const statusNoLaunch = 125

func newRun() *cobra.Command {
	var (
		o operatorFlags
		l launch.Options
	)
	cmd := &cobra.Command{
		Use:   "run [--run ID] [--agent A] [--user U] [--config FILE] -- COMMAND...",
		Short: "Run an agent so that it goes on from where it stopped when it is started again",
		Long: "Run COMMAND with its calls going through a gateway, by the proxy variables. Started again with the\n" +
			"same --run, it gets the answers that it had, and no write is made twice.\n\n" +
			"It uses the gateway that --admin names. Otherwise it starts its own, which with no config guards\n" +
			"every host. COMMAND also gets TOOLGW_URL, TOOLGW_TOKEN and TOOLGW_RUN.\n\n" +
			"The exit status is that of COMMAND, or 127 if it cannot start, or 125 if toolgw fails before that.",
		Example:               "  toolgw run --run claim-17 -- python agent.py",
		Args:                  cobra.MinimumNArgs(1),
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			// A script whose variable is empty would otherwise start its run over each time.
			if cmd.Flags().Changed("run") && l.Request.Run == "" {
				return errors.New("--run is empty; give the run's id, or leave the flag out to begin a new run")
			}
			l.Command, l.Say = args, sayTo(cmd)
			l.Request.Scopes = strings.Fields(strings.Join(l.Request.Scopes, " "))
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a closed stderr must not end the launch
			launch.Exit(runLaunch(cmd.Context(), &o, l))
			return nil
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringVar(&l.Request.Run, "run", "", "the run's `id`; give the same one to resume; default a new one")
	flags.StringVar(&l.Request.Agent, "agent", "agent", "the agent's `id`; a run is resumed only for the same agent and user")
	flags.StringVar(&l.Request.User, "user", "", "the `id` of the user whom it acts for")
	flags.StringSliceVar(&l.Request.Scopes, "scope", nil, "a `scope` for its token; may be repeated")
	flags.BoolVar(&l.Request.NoReplay, "no-replay", false, "keep and replay no answers, for an agent that has its own checkpoints")
	flags.StringSliceVar(&l.Direct, "direct", nil, "a `host` that COMMAND calls without the gateway, as in NO_PROXY; may be repeated")
	flags.StringVar(&l.Request.Reason, "reason", "", "why, for the audit log")
	flags.StringVar(&o.configFile, "config", "", "the gateway's config `file` [TOOLGW_CONFIG]")
	flags.StringVar(&o.dir, "dir", "", "the embedded store's `folder`; default the config's, or else one in your state folder [TOOLGW_DIR]")
	flags.StringVar(&o.url, "admin", "", "use the running gateway whose admin API is at this `URL`, or unix:PATH [TOOLGW_ADMIN]")
	flags.StringVar(&o.token, "token", "", "an operator's token that may make agents' tokens [TOOLGW_ADMIN_TOKEN]")
	flags.StringVar(&l.URL, "url", "", "the `URL` at which COMMAND reaches the gateway; default where the gateway says that it listens")
	o.tls.bind(cmd)
	return cmd
}

// sayTo returns a function that tells the user something on standard error.
func sayTo(cmd *cobra.Command) func(string) {
	return func(text string) { cmd.PrintErrln("toolgw:", printableLines(text)) }
}

// runLaunch returns how toolgw is to exit. It has told the user of any failure.
func runLaunch(ctx context.Context, o *operatorFlags, l launch.Options) audit.Exit {
	if exit := launch.CannotStart(l.Command); exit != nil {
		l.Say("the command " + exit.String())
		return *exit
	}
	g, err := o.gatewayForLaunch(ctx, l.Say)
	if err != nil {
		l.Say(err.Error())
		return audit.Exit{Status: statusNoLaunch}
	}
	if l.Request.Run == "" {
		l.Request.Run = call.NewID("run")
		l.Say("this is a new run. To resume it, start the same command with --run " + l.Request.Run)
	}
	if state, err := owngateway.StateDir(); err == nil {
		l.PrivateDir = filepath.Join(state, "launches")
	}
	l.Admin, l.IsSecret = g.admin, g.isSecret
	exit, err := launch.Run(ctx, l)
	g.leave()
	if err != nil {
		l.Say(o.explain(err, g.admin).Error())
		return audit.Exit{Status: statusNoLaunch}
	}
	if exit.Error != "" {
		l.Say("the command " + exit.String())
		return exit
	}
	l.Say(strings.TrimSpace("to see this run: toolgw runs show " + shellWord(l.Request.Run) + " " + g.flags))
	return exit
}
