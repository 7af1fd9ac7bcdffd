package main

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolgw/toolgw/internal/ops/admin"
)

func newStore() *cobra.Command {
	return group("store", "Deal with a store that has lost data, or stop using PostgreSQL", newStoreAccept(), newStoreDetach())
}

func newStoreAccept() *cobra.Command {
	var o operatorFlags
	cmd := &cobra.Command{
		Use:   "accept",
		Short: "Take writes again, on every replica, after the store has lost data",
		Long: "A gateway whose store was emptied, replaced or set back refuses writes, because it can no longer tell a retry " +
			"from a new action. After this command, a retry of an action that was lost is sent again. " +
			"So first end or revoke the runs that were under way.\n\n" +
			"It also makes the gateways go on with a PostgreSQL that was emptied, replaced or restored, and without the history that it lacks.",
		Args: cobra.NoArgs,
	}
	return o.bindChange(cmd, func(cmd *cobra.Command, client *admin.Client, _ []string) error {
		answer, err := admin.Post[admin.Acceptance](cmd.Context(), client, "/v1/store/accept", admin.LossRequest{Reason: o.reason})
		if err != nil {
			return err
		}
		var accepted []string
		if !answer.Found.IsZero() {
			accepted = append(accepted, "accepted the loss that was found at "+clock(answer.Found)+". A retry of an action that was lost is now sent again")
		}
		if answer.History {
			accepted = append(accepted, "accepted that PostgreSQL has lost history. Rollback and resume do not know of the calls that it lacks")
		}
		return report(cmd, &o, answer, cmp.Or(strings.Join(accepted, "; "), "the store has no loss to accept"))
	})
}

func newStoreDetach() *cobra.Command {
	var o operatorFlags
	cmd := &cobra.Command{
		Use:   "detach",
		Short: "Stop using PostgreSQL, on every replica, and give up the history there",
		Long: "After this command the gateways use Redis alone, and may be started without history.postgres. Rollback and " +
			"resume no longer know of the calls that have moved, so first export the audit log and end the runs that are under way. " +
			"Nothing is deleted in PostgreSQL: a gateway that starts with history.postgres attaches it again.",
		Args: cobra.NoArgs,
	}
	return o.bindChange(cmd, func(cmd *cobra.Command, client *admin.Client, _ []string) error {
		answer, err := admin.Post[admin.Detachment](cmd.Context(), client, "/v1/store/detach", admin.LossRequest{Reason: o.reason})
		if err != nil {
			return err
		}
		if !answer.Detached {
			return report(cmd, &o, answer, "no history has moved to PostgreSQL")
		}
		return report(cmd, &o, answer, "detached PostgreSQL. Now take history out of the config, and restart the gateways")
	})
}
