package main

import (
	"cmp"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/toolgw/toolgw/internal/config"
)

func newCheck() *cobra.Command {
	var file string
	cmd := &cobra.Command{
		Use:   "check --config FILE",
		Short: "Check a config without starting anything",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			file = cmp.Or(file, os.Getenv("TOOLGW_CONFIG"))
			if file == "" {
				return errors.New("say which config to check: --config FILE")
			}
			cfg, err := loadConfig(file)
			if err != nil {
				return err
			}
			for _, warning := range cfg.Warnings {
				cmd.PrintErrln("warning:", printable(warning))
			}
			tools := 0
			for _, u := range cfg.Upstreams {
				tools += len(u.Tools)
			}
			return say(cmd, "%s is valid: %s, %s", file, count(len(cfg.Upstreams), "upstream"), count(tools, "listed tool"))
		},
	}
	cmd.Flags().StringVar(&file, "config", "", "the config `file` [TOOLGW_CONFIG]")
	return cmd
}

func loadConfig(file string) (*config.Config, error) {
	return config.Load(file, config.Overrides{Secret: os.Getenv("TOOLGW_SECRET")})
}
