package main

import (
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// flagValues lists the values of the flags that have fixed ones.
var flagValues = map[string][]string{
	"outcome":  {"done", "failed", "not_run", "pending", "unknown", "undone"},
	"state":    {"pending", "approved", "unclaimed", "used", "denied", "outdated", "expired", "all"},
	"protocol": {"http", "mcp"},
	"schema":   {"config", "policy", "cases"},
}

// pathArgument matches a usage line whose arguments are paths.
var pathArgument = regexp.MustCompile(`^\S+ \[?FILE|COMMAND`)

// addCompletions sets up shell completion for cmd and the commands below it, so that file names are
// offered only where a file is expected. It reads that from the help, where a value is called
// `file`, `folder` or FILE, so a new command needs no code of its own for it.
func addCompletions(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Value.Type() != "bool" {
			_ = cmd.RegisterFlagCompletionFunc(flag.Name, completeFlag(flag)) // it fails only if the flag has one already
		}
	})
	if !pathArgument.MatchString(cmd.Use) && cmd.ValidArgs == nil && cmd.ValidArgsFunction == nil {
		cmd.ValidArgsFunction = cobra.NoFileCompletions
	}
	for _, sub := range cmd.Commands() {
		addCompletions(sub)
	}
}

func completeFlag(flag *pflag.Flag) cobra.CompletionFunc {
	switch kind, _ := pflag.UnquoteUsage(flag); {
	case flag.Name == "config":
		return cobra.FixedCompletions([]string{"yaml", "yml", "json"}, cobra.ShellCompDirectiveFilterFileExt)
	case strings.EqualFold(kind, "file"):
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)
	case kind == "folder":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	default:
		return cobra.FixedCompletions(flagValues[flag.Name], cobra.ShellCompDirectiveNoFileComp)
	}
}

// completeFirst offers words for the first argument, and nothing for the others.
func completeFirst(words ...string) cobra.CompletionFunc {
	return func(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return words, cobra.ShellCompDirectiveNoFileComp
	}
}
