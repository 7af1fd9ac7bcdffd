package main

import (
	"context"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgw/toolgw/internal/ops/admin"
)

func newHealth() *cobra.Command {
	var o operatorFlags
	var alive bool
	cmd := &cobra.Command{Use: "health", Short: "Exit 0 if the gateway is ready, for a container's health check"}
	cmd.Flags().BoolVar(&alive, "alive", false, "ask only whether the gateway runs, for a probe that restarts it")
	return o.bind(cmd, func(cmd *cobra.Command, client *admin.Client, _ []string) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), 4*time.Second)
		defer cancel()
		path, status := "/readyz", "ready"
		if alive {
			path, status = "/healthz", "alive"
		}
		body, err := client.Stream(ctx, http.MethodGet, path, nil)
		if err != nil {
			return err
		}
		_ = body.Close()
		return report(cmd, &o, map[string]string{"id": client.URL, "status": status}, status)
	})
}
