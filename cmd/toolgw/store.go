package main

import (
	"github.com/spf13/cobra"

	"github.com/toolgw/toolgw/internal/ops/admin"
)

func newStore() *cobra.Command {
	return group("store", "Deal with a store that has lost data", newStoreAccept())
}

func newStoreAccept() *cobra.Command {
	var o operatorFlags
	cmd := &cobra.Command{
		Use:   "accept",
		Short: "Take writes again, on every replica, after the store has lost data",
		Long: "A gateway whose store was emptied, replaced or set back refuses writes, because it can no longer tell a retry " +
			"from a new action. After this command, a retry of an action that was lost is sent again. " +
			"So first end or revoke the runs that were under way.",
		Args: cobra.NoArgs,
	}
	return o.bindChange(cmd, func(cmd *cobra.Command, client *admin.Client, _ []string) error {
		answer, err := admin.Post[admin.Acceptance](cmd.Context(), client, "/v1/store/accept", admin.LossRequest{Reason: o.reason})
		if err != nil {
			return err
		}
		if !answer.Accepted {
			return report(cmd, &o, answer, "the store has no loss to accept")
		}
		return report(cmd, &o, answer, "accepted the loss that was found at "+clock(answer.Found)+". A retry of an action that was lost is now sent again")
	})
}
