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
	cmd := &cobra.Command{Use: "health", Short: "Exit 0 if the gateway is ready, for a container's health check"}
	return o.bind(cmd, func(cmd *cobra.Command, client *admin.Client, _ []string) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), 4*time.Second)
		defer cancel()
		body, err := client.Stream(ctx, http.MethodGet, "/readyz", nil)
		if err != nil {
			return err
		}
		_ = body.Close()
		return report(cmd, &o, map[string]string{"id": client.URL, "status": "ready"}, "ready")
	})
}
