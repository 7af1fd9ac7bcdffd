package main

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/ops/admin"
)

func newCallsResolve() *cobra.Command {
	var (
		o                        operatorFlags
		done, notRun, force, all bool
	)
	cmd := &cobra.Command{
		Use:   "resolve (ID... | --all) (--done | --not-run)",
		Short: "Say what became of actions whose outcome is unknown",
		Long: "Say what became of actions whose outcome is unknown, after looking at the tool.\n" +
			"ID is that of any call of an action. --all takes those that `calls list --outcome unknown`\nshows with the same filters.",
		Args: cobra.ArbitraryArgs,
	}
	flags := cmd.Flags()
	flags.BoolVar(&done, "done", false, "it happened: retries are told so")
	flags.BoolVar(&notRun, "not-run", false, "it did not happen: the next retry is sent")
	flags.BoolVar(&force, "force", false, "free it although the gateway that sent it may still be sending")
	flags.BoolVar(&all, "all", false, "every unknown action that fits the filters")
	filters := addFilters(cmd)
	cmd.MarkFlagsOneRequired("done", "not-run")
	cmd.MarkFlagsMutuallyExclusive("done", "not-run")
	return o.bindChange(cmd, func(cmd *cobra.Command, client *admin.Client, ids []string) error {
		query := filters()
		if all == (len(ids) > 0) || !all && len(query) > 0 {
			return errors.New("give either ids, or --all with any filters")
		}
		if all {
			query.Set("outcome", string(call.Unknown))
			for record, err := range admin.List[audit.Record](cmd.Context(), client, "/v1/calls", query) {
				if err != nil {
					return err
				}
				ids = append(ids, record.ID)
			}
		}
		request := admin.ResolveRequest{Force: force, Reason: o.reason}
		if done {
			request.Outcome = call.Done
		} else if notRun {
			request.Outcome = call.NotRun
		}
		return resolveAll(cmd, &o, client, ids, request)
	})
}

// resolveAll resolves each action in turn. If one is not found or cannot be resolved, it goes on
// with the next, and reports them all at the end. Any other error stops it.
func resolveAll(cmd *cobra.Command, o *operatorFlags, client *admin.Client, ids []string, request admin.ResolveRequest) error {
	if len(ids) == 0 {
		cmd.PrintErrln("No unknown action fits.")
	}
	var refusals []error
	for _, id := range ids {
		r, err := admin.Post[admin.Resolution](cmd.Context(), client, "/v1/calls/"+url.PathEscape(id)+"/resolve", request)
		if refusal, ok := errors.AsType[*admin.Error](err); ok && (refusal.Status == http.StatusNotFound || refusal.Status == http.StatusConflict) {
			refusals = append(refusals, err)
			continue
		}
		if err == nil {
			err = report(cmd, o, r, "resolved "+r.ID+" as "+string(r.Outcome))
		}
		if err != nil {
			return err
		}
	}
	if len(ids) > 1 && refusals != nil {
		return fmt.Errorf("%d of %d were not resolved:\n%w", len(refusals), len(ids), errors.Join(refusals...))
	}
	return errors.Join(refusals...)
}
