package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/toolgw/toolgw/internal/ops/telemetry"
)

// version is set by a release, with -ldflags "-X main.version=…".
var version string

func init() { telemetry.Release = version }

// buildInfo says which toolgw this is. Its ID is the version.
type buildInfo struct {
	ID      string `json:"id"`
	Version string `json:"version"`
	// Commit is empty for a binary that was not built in a clone.
	Commit   string `json:"commit"`
	Modified bool   `json:"modified"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func thisBuild() buildInfo {
	b := buildInfo{Version: version, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok {
		b.Version = cmp.Or(b.Version, info.Main.Version)
		for _, setting := range info.Settings {
			switch setting.Key {
			case "vcs.revision":
				b.Commit = setting.Value
			case "vcs.modified":
				b.Modified = setting.Value == "true"
			}
		}
	}
	b.Version = cmp.Or(b.Version, "(devel)")
	b.ID = b.Version
	return b
}

func (b buildInfo) String() string {
	commit := cmp.Or(b.Commit[:min(len(b.Commit), 12)], "unknown")
	if b.Modified {
		commit += " with changes"
	}
	return fmt.Sprintf("%s (commit %s, %s, %s)", b.Version, commit, b.Go, b.Platform)
}

func newVersion() *cobra.Command {
	var o operatorFlags
	cmd := &cobra.Command{
		Use: "version", Short: "Print the version, the commit and the Go version", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			b := thisBuild()
			return report(cmd, &o, b, "toolgw version "+b.String())
		},
	}
	cmd.Flags().BoolVar(&o.json, "json", false, "print a JSON object")
	return cmd
}
