package main

import (
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/mattn/go-colorable"
	"github.com/mattn/go-isatty"
	"github.com/spf13/cobra"

	"github.com/toolgw/toolgw/internal/cli/demo"
)

func newDemo() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "See what happens to a sample payments API without toolgw and with it",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// With `toolgw demo | head`, SIGPIPE would kill the process before it had removed its
			// temporary files. Ignored, it becomes a write error.
			signal.Ignore(syscall.SIGPIPE)
			o := demo.Options{Out: cmd.OutOrStdout(), Command: invocation(os.Args[0])}
			if file, ok := o.Out.(*os.File); ok && wantsColor(file) {
				o.Out, o.Color = colorable.NewColorable(file), true
			}
			return demo.Run(cmd.Context(), o)
		},
	}
}

func wantsColor(file *os.File) bool {
	return isatty.IsTerminal(file.Fd()) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}

// invocation returns what the user types to start this program.
func invocation(program string) string {
	switch {
	case !filepath.IsAbs(program):
		return printable(program)
	case strings.Contains(program, "go-build"):
		return "go run ./cmd/toolgw"
	default:
		return "toolgw"
	}
}
