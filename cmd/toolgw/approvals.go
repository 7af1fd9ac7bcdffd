package main

import (
	"fmt"
	"net/url"
	"slices"

	"github.com/spf13/cobra"

	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
)

func newApprovals() *cobra.Command {
	return group("approvals", "Decide the calls that wait for an operator", newApprovalsList(), newApprovalsShow(),
		newDecision("approve", "Let the call run once: at once if the request has send, else when its agent sends it again"),
		newDecision("deny", "Refuse the call, or withdraw an approval that is not yet used; the model reads --reason"))
}

func newApprovalsList() *cobra.Command {
	var o operatorFlags
	cmd := &cobra.Command{Use: "list", Short: "List the pending requests, or those in another state"}
	state := cmd.Flags().String("state", "pending", "pending, approved (its call is not sent yet), "+
		"unclaimed (it never was), used, denied, outdated, expired or all")
	limit := addLimit(cmd, &o)
	return o.bind(cmd, func(cmd *cobra.Command, client *admin.Client, _ []string) error {
		requests := admin.List[approval.Request](cmd.Context(), client, "/v1/approvals", url.Values{"state": {*state}})
		return printList(cmd, &o, first(cmd, limit(), requests), "ID STATE ASKED EXPIRES AGENT USER UPSTREAM CALL SUMMARY NOTE", func(r approval.Request) []string {
			return []string{
				r.ID, string(r.State), clock(r.Created), clock(r.Expires), r.Agent, r.User, r.Upstream, callName(r.Tool, r.Method, r.Path), r.Summary, approvalNote(r),
			}
		})
	})
}

// approvalNote says in a few words what a list's other columns do not.
func approvalNote(r approval.Request) string {
	switch {
	case r.Revoked != "":
		return "revoked: " + r.Revoked
	case r.Successor != "":
		return "see " + r.Successor
	case r.StillNeeded != "" && r.Send:
		return "needs " + r.StillNeeded + ", and is then sent"
	case r.StillNeeded != "":
		return "needs " + r.StillNeeded
	case len(r.Decisions) > 0:
		return string(r.Decisions[len(r.Decisions)-1].Kind) + " by " + r.Operator
	}
	return ""
}

// warnings returns what an operator must not overlook in a request.
func warnings(d admin.ApprovalDetail) []string {
	sentences := slices.Clone(d.Unshown)
	if d.Successor != "" {
		sentences = append(sentences, "What it acts on has changed. Read its successor: toolgw approvals show "+d.Successor)
	}
	if d.WatchError != "" {
		sentences = append(sentences, fmt.Sprintf("What it acts on may have changed since it was last read, at %s. It could not be read again: %s.", clock(d.WatchedAt), d.WatchError))
	}
	if d.RolledBack != nil {
		sentences = append(sentences, fmt.Sprintf("An equal request was withdrawn in a rollback by %s at %s.", d.RolledBack.Operator, clock(d.RolledBack.Time)))
	}
	if d.State == approval.Pending && d.Send {
		sentences = append(sentences, "The gateway sends this call as soon as it is approved, even if its agent is gone.")
	}
	if d.Open() && d.NotSent != "" {
		sentences = append(sentences, "Its agent has to send this call again. The gateway does not, because "+d.NotSent+".")
	}
	if d.Revoked != "" {
		sentences = append(sentences, fmt.Sprintf("A revocation (%s) stops the call that made this request.", d.Revoked))
	}
	return sentences
}

func newApprovalsShow() *cobra.Command {
	var o operatorFlags
	cmd := &cobra.Command{Use: "show ID", Short: "Show what a request would send, and what it acts on", Args: cobra.ExactArgs(1)}
	return o.bind(cmd, func(cmd *cobra.Command, client *admin.Client, args []string) error {
		detail, err := admin.Get[admin.ApprovalDetail](cmd.Context(), client, "/v1/approvals/"+url.PathEscape(args[0]))
		if err != nil {
			return err
		}
		if err := printFields(cmd, &o, detail); err != nil || o.json {
			return err
		}
		for _, warning := range warnings(detail) { // last, where a long request does not push them out of sight
			cmd.PrintErrln(printable(warning))
		}
		return nil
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
			defer cmd.PrintErrln(whenItRuns(request))
		}
		return report(cmd, &o, request, describeDecision(request))
	})
}

func describeDecision(r approval.Request) string {
	switch {
	case r.State == approval.Pending:
		return "pending " + r.ID + ": your approval is recorded, and it still needs " + r.StillNeeded
	case len(r.Decisions) > 0 && r.Decisions[len(r.Decisions)-1].Kind == approval.Withdrawal:
		return "denied " + r.ID + ": its approval is withdrawn, and was not used"
	}
	return string(r.State) + " " + r.ID
}

func whenItRuns(r approval.Request) string {
	switch {
	case r.Revoked != "":
		return "A revocation (" + r.Revoked + ") stops the call that made it. It runs if an equal call gets through."
	case r.Send:
		return "The gateway sends it now. To see what became of it: toolgw approvals show " + r.ID
	case r.NotSent != "":
		return "It runs when its agent sends the call again. The gateway does not send it, because " + r.NotSent + "."
	}
	return "It runs when its agent sends the call again."
}
