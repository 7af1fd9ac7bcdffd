package main

import (
	"fmt"
	"iter"
	"net/url"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/ops/admin"
)

func printDeliveries(cmd *cobra.Command, o *operatorFlags, deliveries iter.Seq2[admin.Delivery, error]) error {
	return printList(cmd, o, deliveries, "ID QUEUED AGENT RUN UPSTREAM CALL STATE TRIES EXPIRES WHY", func(d admin.Delivery) []string {
		return []string{
			d.ID, clock(d.Queued), d.Agent, d.Run, d.Upstream, callName(d.Tool, d.Method, d.Path),
			string(d.State), strconv.Itoa(d.Tries), clock(d.Expires), d.Detail,
		}
	})
}

func newCallsCancel() *cobra.Command {
	var o operatorFlags
	cmd := &cobra.Command{
		Use:   "cancel ID",
		Short: "Withdraw a queued write or an approved call that the gateway has yet to send",
		Long: "Withdraw a queued write or an approved call that the gateway has yet to send.\n" +
			"ID is that of the call, of any of its retries, or of its approval. It exits 0 only if the call has not run and will not be sent.",
		Args: cobra.ExactArgs(1),
	}
	return o.bindChange(cmd, func(cmd *cobra.Command, client *admin.Client, args []string) error {
		d, err := admin.Post[admin.Delivery](cmd.Context(), client, "/v1/calls/"+url.PathEscape(args[0])+"/cancel", admin.CancelRequest{Reason: o.reason})
		if err != nil {
			return err
		}
		if d.Outcome != call.NotRun {
			return fmt.Errorf("%s will not be sent again, but it was sent once and may have run; look at the tool, and resolve %s", d.ID, d.SentBy)
		}
		return report(cmd, &o, d, fmt.Sprintf("cancelled %s: %s %s will not be sent", d.ID, d.Upstream, callName(d.Tool, d.Method, d.Path)))
	})
}
