package main

import (
	"github.com/spf13/cobra"

	"github.com/toolgw/toolgw/internal/ops/admin"
)

func newRevoke() *cobra.Command {
	return revocationCommand("revoke", "Take access away, on every replica, before this command returns", "revoked")
}

func newRestore() *cobra.Command {
	return revocationCommand("restore", "Give back what revoke took away", "restored")
}

func revocationCommand(verb, short, done string) *cobra.Command {
	var o operatorFlags
	cmd := &cobra.Command{
		Use:               verb + " (token ID | agent ID | user ID | run ID | upstream NAME | tool UPSTREAM.TOOL | all)",
		Short:             short,
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: completeFirst("token", "agent", "user", "run", "upstream", "tool", "all"),
	}
	return o.bindChange(cmd, func(cmd *cobra.Command, client *admin.Client, args []string) error {
		request := admin.RevokeRequest{Kind: args[0], Reason: o.reason}
		if len(args) == 2 {
			request.Name = args[1]
		}
		r, err := admin.Post[admin.Revocation](cmd.Context(), client, "/v1/"+verb, request)
		if err != nil {
			return err
		}
		err = report(cmd, &o, r, done+" "+r.ID)
		if r.Warning != "" {
			cmd.PrintErrln("warning:", printable(r.Warning))
		}
		return err
	})
}

func newRevocations() *cobra.Command {
	var o operatorFlags
	cmd := &cobra.Command{Use: "revocations", Short: "List what is revoked"}
	return o.bind(cmd, func(cmd *cobra.Command, client *admin.Client, _ []string) error {
		all := admin.List[admin.Revocation](cmd.Context(), client, "/v1/revocations", nil)
		return printList(cmd, &o, all, "KIND NAME SINCE OPERATOR REASON", func(r admin.Revocation) []string {
			return []string{r.Kind, r.Name, clock(r.Time), r.Operator, r.Reason}
		})
	})
}
