// Command toolgw is a gateway between AI agents and their tools, and the
// operator's client for it.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	_ "time/tzdata" // rules may name a time zone, and the container image has no files for them

	"github.com/spf13/cobra"

	"github.com/toolgw/toolgw/internal/ops/logqueue"
)

func main() { os.Exit(run()) }

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	cmd, err := newRoot().ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	report := func() { fmt.Fprintln(os.Stderr, "toolgw:", printableLines(err.Error())) }
	if cmd.Flags().Lookup("log-format") == nil {
		report()
		return 1
	}
	// A gateway must exit even if its log is blocked, so that it can be started again.
	queue := logqueue.For(slog.New(slog.DiscardHandler))
	queue.Do(report)
	queue.Flush()
	return 1
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:           "toolgw",
		Short:         "A gateway between AI agents and their tools: a retried action happens at most once",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	root.AddCommand(
		newDemo(), newInit(), newRun(), newOwnGateway(), newServe(), newStdio(), newCheck(), newDrill(), newDrillGateway(), newHealth(), newVersion(),
		newToken(), newCA(), newRevoke(), newRestore(), newRevocations(), newLogin(), newLogout(), newLogins(),
		newConsole(), newCalls(), newApprovals(), newRuns(), newPins(), newAudit(), newBackup(), newStore(), newPolicy(),
	)
	root.Version = thisBuild().String()
	addCompletions(root)
	explainArgs(root)
	return root
}

// explainArgs makes the error for wrong arguments show the command's usage, for cmd and all the
// commands below it.
func explainArgs(cmd *cobra.Command) {
	if check := cmd.Args; check != nil {
		cmd.Args = func(cmd *cobra.Command, args []string) error {
			err := check(cmd, args)
			if err == nil {
				return nil
			}
			if cmd.HasSubCommands() {
				return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
			}
			return fmt.Errorf("wrong arguments; usage: %s", cmd.UseLine())
		}
	}
	for _, sub := range cmd.Commands() {
		explainArgs(sub)
	}
}

// group returns a command that only holds others. It fails for an unknown subcommand, where
// cobra by itself would print the help and exit with 0.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: use, Short: short, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(commands...)
	return cmd
}
