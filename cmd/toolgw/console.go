package main

import (
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgw/toolgw/internal/ops/admin"
)

func newConsole() *cobra.Command {
	var o operatorFlags
	cmd := &cobra.Command{Use: "console", Short: "Print a link that signs you in to the web console, in one browser"}
	return o.bindChange(cmd, func(cmd *cobra.Command, client *admin.Client, _ []string) error {
		link, err := admin.Post[admin.Link](cmd.Context(), client, "/v1/console-links", admin.LinkRequest{Reason: o.reason})
		if err != nil {
			return err
		}
		shown := struct {
			ID      string    `json:"id"`
			URL     string    `json:"url"`
			Expires time.Time `json:"expires"`
		}{link.ID, strings.TrimRight(client.URL, "/") + link.Path, link.Expires}
		if !o.json {
			cmd.PrintErrf("Open this link before %s. It works in one browser.\n", clock(link.Expires))
		}
		if err := report(cmd, &o, shown, shown.URL); err != nil || !o.started {
			return err
		}
		cmd.PrintErrln("The gateway of `toolgw run` was started for this, and runs until you press Ctrl-C.")
		<-cmd.Context().Done()
		return nil
	})
}
