package main

import (
	"net/url"

	"github.com/spf13/cobra"

	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
)

func newApprovals() *cobra.Command {
	return group("approvals", "Decide the calls that wait for an operator", newApprovalsList(), newApprovalsShow(),
		newDecision("approve", "Let the call run once, when its agent sends it again"),
		newDecision("deny", "Refuse the call; the model reads --reason"))
}

func newApprovalsList() *cobra.Command {
	var o operatorFlags
	cmd := &cobra.Command{Use: "list", Short: "List the pending requests, or those in another state"}
	state := cmd.Flags().String("state", "pending", "pending, approved (its agent has not come back yet), "+
		"unclaimed (it never did), used, denied, outdated, expired or all")
	limit := addLimit(cmd, &o)
	return o.bind(cmd, func(cmd *cobra.Command, client *admin.Client, _ []string) error {
		requests := admin.List[approval.Request](cmd.Context(), client, "/v1/approvals", url.Values{"state": {*state}})
		return printList(cmd, &o, first(cmd, limit(), requests), "ID STATE ASKED EXPIRES AGENT USER UPSTREAM CALL", func(r approval.Request) []string {
			return []string{r.ID, string(r.State), clock(r.Created), clock(r.Expires), r.Agent, r.User, r.Upstream, callName(r.Tool, r.Method, r.Path)}
		})
	})
}

func newApprovalsShow() *cobra.Command {
	var o operatorFlags
	cmd := &cobra.Command{Use: "show ID", Short: "Show what a request would send, and what it acts on", Args: cobra.ExactArgs(1)}
	return o.bind(cmd, func(cmd *cobra.Command, client *admin.Client, args []string) error {
		detail, err := admin.Get[admin.ApprovalDetail](cmd.Context(), client, "/v1/approvals/"+url.PathEscape(args[0]))
		if err != nil {
			return err
		}
		return printFields(cmd, &o, detail)
	})
}

func newDecision(verb, short string) *cobra.Command {
	var o operatorFlags
	cmd := &cobra.Command{Use: verb + " ID", Short: short, Args: cobra.ExactArgs(1)}
	return o.bindChange(cmd, func(cmd *cobra.Command, client *admin.Client, args []string) error {
		path := "/v1/approvals/" + url.PathEscape(args[0]) + "/" + verb
		request, err := admin.Post[approval.Request](cmd.Context(), client, path, admin.DecideRequest{Reason: o.reason})
		if err != nil {
			return err
		}
		if request.State == approval.Approved && !o.json {
			defer cmd.PrintErrln("It runs when its agent sends the call again.")
		}
		return report(cmd, &o, request, string(request.State)+" "+request.ID)
	})
}
