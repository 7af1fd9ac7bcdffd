package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/toolgw/toolgw/internal/cli/launch"
	"github.com/toolgw/toolgw/internal/ops/admin"
)

func newCA() *cobra.Command {
	var (
		o      operatorFlags
		bundle bool
	)
	cmd := &cobra.Command{
		Use:   "ca",
		Short: "Print the certificate that agents must trust to use the gateway as a proxy for HTTPS",
		Long: "The certificate derives from the gateway's secret, so every replica has the same one. " +
			"While the config lists several secrets, there is one for each.",
		Example: "  toolgw ca --bundle > ca.pem",
	}
	cmd.Flags().BoolVar(&bundle, "bundle", false, "add this machine's trusted certificates, for settings such as SSL_CERT_FILE that replace them")
	return o.bind(cmd, func(cmd *cobra.Command, client *admin.Client, _ []string) error {
		authority, err := admin.Get[admin.CA](cmd.Context(), client, "/v1/ca")
		if err != nil {
			return err
		}
		if bundle {
			roots, err := launch.SystemRoots()
			if err != nil {
				return fmt.Errorf("%w; leave out --bundle, and add the output to the file that the agent uses", err)
			}
			authority.PEM += roots
		}
		authority.PEM = launch.CertificatesIn(authority.PEM)
		if o.json {
			return printJSON(cmd, authority)
		}
		_, err = io.WriteString(cmd.OutOrStdout(), authority.PEM)
		return err
	})
}
