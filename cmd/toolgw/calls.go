package main

import (
	"cmp"
	"iter"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/toolgw/toolgw/internal/admin"
	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
)

// tableRows is how many rows a table has unless --limit says.
const tableRows = 100

func newCalls() *cobra.Command {
	return group("calls", "Look at calls, and settle those whose outcome is unknown", newCallsList(), newCallsShow(), newCallsResolve())
}

func newCallsList() *cobra.Command {
	var (
		o     operator
		limit int
	)
	cmd := &cobra.Command{Use: "list", Short: "List calls, newest first"}
	flags := cmd.Flags()
	filters := map[string]*string{
		"outcome":  flags.String("outcome", "", "done, failed or not_run; or pending or unknown, for the actions that are so now"),
		"agent":    flags.String("agent", "", "only this agent's calls"),
		"user":     flags.String("user", "", "only calls for this user"),
		"run":      flags.String("run", "", "only this run's calls"),
		"upstream": flags.String("upstream", "", "only calls to this upstream"),
		"tool":     flags.String("tool", "", "only calls to this tool"),
		"since":    flags.String("since", "", "only calls younger than a `duration` such as 15m or 2d"),
	}
	flags.IntVar(&limit, "limit", 0, "the most rows to print; default 100 in a table and all with --json")
	return o.bind(cmd, func(cmd *cobra.Command, client *admin.Client, _ []string) error {
		query := url.Values{}
		for name, value := range filters {
			query.Set(name, *value)
		}
		if limit == 0 && !o.json {
			limit = tableRows
		}
		calls := first(cmd, limit, admin.List[audit.Record](cmd.Context(), client, "/v1/calls", query))
		return printList(cmd, &o, calls, "ID TIME AGENT RUN UPSTREAM CALL DECISION OUTCOME", func(r audit.Record) []string {
			return []string{r.ID, clock(r.Time), r.Agent, r.Run, r.Upstream, cmp.Or(r.Tool, r.Method+" "+r.Path), r.Decision, string(r.Outcome)}
		})
	})
}

// first stops a list after limit items, if limit is positive, and says if it did.
func first[T any](cmd *cobra.Command, limit int, items iter.Seq2[T, error]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		n := 0
		for item, err := range items {
			if n++; limit > 0 && n > limit && err == nil {
				cmd.PrintErrf("Only the first %d are shown; --limit shows more.\n", limit)
				return
			}
			if !yield(item, err) {
				return
			}
		}
	}
}

func newCallsShow() *cobra.Command {
	var o operator
	cmd := &cobra.Command{Use: "show ID", Short: "Show one call, and where its action stands now", Args: cobra.ExactArgs(1)}
	return o.bind(cmd, func(cmd *cobra.Command, client *admin.Client, args []string) error {
		detail, err := admin.Get[admin.CallDetail](cmd.Context(), client, "/v1/calls/"+url.PathEscape(args[0]))
		if err != nil {
			return err
		}
		return printFields(cmd, &o, detail)
	})
}

func newCallsResolve() *cobra.Command {
	var (
		o                   operator
		done, notRun, force bool
	)
	cmd := &cobra.Command{
		Use:   "resolve ID (--done | --not-run)",
		Short: "Say what became of an action whose outcome is unknown",
		Long:  "Say what became of an action whose outcome is unknown, after looking at the tool.\nID is that of any call of the action.",
		Args:  cobra.ExactArgs(1),
	}
	cmd.Flags().BoolVar(&done, "done", false, "it happened: retries are told so")
	cmd.Flags().BoolVar(&notRun, "not-run", false, "it did not happen: the next retry is sent")
	cmd.Flags().BoolVar(&force, "force", false, "free it although the gateway that sent it may still be sending")
	cmd.MarkFlagsOneRequired("done", "not-run")
	cmd.MarkFlagsMutuallyExclusive("done", "not-run")
	return o.bindChange(cmd, func(cmd *cobra.Command, client *admin.Client, args []string) error {
		request := admin.ResolveRequest{Force: force, Reason: o.reason}
		if done {
			request.Outcome = call.Done
		} else if notRun {
			request.Outcome = call.NotRun
		}
		r, err := admin.Post[admin.Resolution](cmd.Context(), client, "/v1/calls/"+url.PathEscape(args[0])+"/resolve", request)
		if err != nil {
			return err
		}
		return report(cmd, &o, r, "resolved "+r.ID+" as "+string(r.Outcome))
	})
}
