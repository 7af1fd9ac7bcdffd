package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolgw/toolgw/internal/cli/scaffold"
)

func newInit() *cobra.Command {
	var openAPI, mcpConfig, url string
	cmd := &cobra.Command{
		Use:     "init (--openapi FILE [--url URL] | --mcp-config FILE)",
		Short:   "Print a first config for an OpenAPI document or an MCP client's servers",
		Example: "  toolgw init --openapi openapi.yaml > toolgw.yaml\n  toolgw init --mcp-config .cursor/mcp.json > toolgw.yaml",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if (openAPI == "") == (mcpConfig == "") {
				return errors.New("say what to read: either --openapi FILE or --mcp-config FILE")
			}
			if mcpConfig == "" {
				return printConfig(cmd, openAPI, func(from io.Reader) (*scaffold.Result, error) { return scaffold.FromOpenAPI(from, url) })
			}
			if url != "" {
				return errors.New("--url goes only with --openapi")
			}
			return printConfig(cmd, mcpConfig, scaffold.FromMCP)
		},
	}
	cmd.Flags().StringVar(&openAPI, "openapi", "", "an OpenAPI 3 or Swagger 2 `file`, JSON or YAML; - is standard input")
	cmd.Flags().StringVar(&mcpConfig, "mcp-config", "", "a `file` with mcpServers or servers; - is standard input")
	cmd.Flags().StringVar(&url, "url", "", "the API's base `URL`, in place of the document's")
	return cmd
}

// printConfig converts a file and prints the config. Notes go to stderr, so that stdout can be
// redirected into a file.
func printConfig(cmd *cobra.Command, file string, convert func(io.Reader) (*scaffold.Result, error)) error {
	from := cmd.InOrStdin()
	if strings.HasPrefix(file, "http://") || strings.HasPrefix(file, "https://") {
		return errors.New("init fetches nothing; download the document, and name the file")
	}
	if file != "-" {
		f, err := os.Open(file)
		if err != nil {
			return err
		}
		defer func() { _ = f.Close() }()
		from = f
	}
	result, err := convert(from)
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	if _, err := io.WriteString(cmd.OutOrStdout(), result.Config); err != nil {
		return err
	}
	for _, note := range result.Notes {
		cmd.PrintErrln("note:", note)
	}
	cmd.PrintErr("\n" + result.Steps)
	return nil
}
