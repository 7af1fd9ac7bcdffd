package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgw/toolgw/gateway"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/mcp/bridge"
	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/internal/store/embedded"
)

const (
	// maxSlots bounds the wrappers of one command that run at once with no store named.
	maxSlots = 64
	// handOverTime outlasts a write that runs into the default time-out.
	handOverTime = 90 * time.Second
	handOverPoll = 50 * time.Millisecond
)

func newStdio() *cobra.Command {
	var o gateway.Options
	cmd := &cobra.Command{
		Use:   "stdio [--config FILE] -- COMMAND...",
		Short: "Wrap an MCP server for a client that can only launch commands",
		Long: "Start COMMAND as a stdio MCP server, and serve it through a gateway on standard\ninput and output. " +
			"It gets this environment, less the variables TOOLGW_*.",
		Example: "  toolgw stdio -- npx -y @modelcontextprotocol/server-filesystem ~/notes",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			o = withEnvironment(o)
			o.Command, o.Upstream, o.Protocol = args, "", ""
			return serveStdio(cmd, o)
		},
		DisableFlagsInUseLine: true,
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringVar(&o.ConfigFile, "config", "", "take rules, the store and the settings of its MCP upstream from this `file` [TOOLGW_CONFIG]")
	flags.StringVar(&o.AdminListen, "admin-listen", "", "the operators' `address`; default a free port on 127.0.0.1 [TOOLGW_ADMIN_LISTEN]")
	flags.StringVar(&o.Dir, "dir", "", "the embedded store's `folder`; default one for COMMAND and this folder, in your state folder [TOOLGW_DIR]")
	flags.StringVar(&o.Redis, "redis", "", "use the Redis at this `URL` as the store [TOOLGW_REDIS]")
	addLogFlags(cmd)
	cmd.MarkFlagsMutuallyExclusive("dir", "redis")
	return cmd
}

func serveStdio(cmd *cobra.Command, o gateway.Options) (err error) {
	if _, err := exec.LookPath(o.Command[0]); err != nil {
		return fmt.Errorf("the command cannot start: %w", err)
	}
	if o.Log, err = newLog(cmd); err != nil {
		return err
	}
	log.SetFlags(0)
	log.SetOutput(libraryLog{o.Log})
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a write in flight outlasts its client

	g, err := openWrapper(cmd.Context(), o)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, g.Close()) }()
	return g.ServeStdio(cmd.Context(), cmd.InOrStdin(), cmd.OutOrStdout(), func(adminURL, dir string) {
		cmd.PrintErrln("toolgw: to see this server's calls, run: toolgw calls list " + operatorFlags(o.ConfigFile, adminURL, dir))
	})
}

// openWrapper takes the first free store of its command and folder, unless one is
// named. A wrapper that is started again so finds the actions of the last.
func openWrapper(ctx context.Context, o gateway.Options) (*gateway.Gateway, error) {
	if o.ConfigFile != "" || o.Dir != "" || o.Redis != "" {
		return gateway.Open(ctx, o)
	}
	stores, err := storesOf(o.Command)
	if err != nil {
		return nil, fmt.Errorf("finding a folder for the store: %w; give --dir", err)
	}
	for slot := 1; ; slot++ {
		o.Dir = filepath.Join(stores, strconv.Itoa(slot))
		if g, err := openSlot(ctx, o); !errors.Is(err, embedded.ErrLocked) || slot == maxSlots {
			return g, err
		}
	}
}

// storesOf returns where the stores of a command in the working folder are. Stores that are
// named by the command alone may be there from an earlier version. They go to the first
// folder that asks, so that their actions are still found.
func storesOf(command []string) (string, error) {
	state, err := stateDir()
	if err != nil {
		return "", err
	}
	folder, err := bridge.WorkingFolder()
	if err != nil {
		return "", err
	}
	named := func(words ...string) string {
		digest := sha256.Sum256(fmt.Appendf(nil, "%q", words))
		return filepath.Join(state, "toolgw", "stdio", fmt.Sprintf("%x", digest[:8]))
	}
	if earlier := named(command...); claimFor(folder, earlier) {
		return earlier, nil
	}
	return named(append([]string{folder, ""}, command...)...), nil
}

// claimFor reports whether the stores in dir, if there are any, belong to a working folder.
func claimFor(folder, dir string) bool {
	marker := filepath.Join(dir, "folder")
	if f, err := os.OpenFile(marker, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_, err = f.WriteString(folder)
		if errors.Join(err, f.Close()) != nil {
			_ = os.Remove(marker) // so that the next start tries again
		}
		return true
	}
	owner, err := os.ReadFile(marker)
	return err == nil && string(owner) == folder
}

// openSlot fails with embedded.ErrLocked only if the store's wrapper has a client.
// One whose client has left is waited for: it may be finishing the very write that
// the client is about to retry, which another store would send again.
func openSlot(ctx context.Context, o gateway.Options) (*gateway.Gateway, error) {
	deadline := time.Now().Add(handOverTime)
	for first := true; ; first = false {
		g, err := gateway.Open(ctx, o)
		switch {
		case !errors.Is(err, embedded.ErrLocked), leftAddress(o.Dir) != "":
			return g, err
		case time.Now().After(deadline):
			return nil, fmt.Errorf("the store in %s is still held by a process that serves no client; end it, or give --dir", o.Dir)
		case first:
			o.Log.Info("waiting for another toolgw to finish starting or stopping", "dir", o.Dir)
		}
		select {
		case <-time.After(handOverPoll):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func stateDir() (string, error) {
	if dir := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		return dir, nil
	}
	switch runtime.GOOS {
	case "windows":
		return os.UserCacheDir() // LocalAppData
	case "darwin":
		return os.UserConfigDir() // Application Support
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "state"), err
}

// operatorFlags returns the flags with which an operator command finds a wrapper.
func operatorFlags(configFile, adminURL, dir string) string {
	flags := "--admin " + adminURL
	if dir != "" {
		flags = "--dir " + shellWord(dir)
	}
	if path, err := filepath.Abs(configFile); configFile != "" && err == nil {
		flags += " --config " + shellWord(path)
	}
	return flags
}

var plainWord = regexp.MustCompile(`^[\w./:@+-]+$`)

func shellWord(word string) string {
	switch {
	case plainWord.MatchString(word):
		return word
	case runtime.GOOS == "windows":
		return `"` + word + `"`
	default:
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
}

// loadAnyConfig also reads a file that is complete only with a wrapper's command.
func loadAnyConfig(file string) (*config.Config, error) {
	cfg, err := loadConfig(file)
	if err == nil {
		return cfg, nil
	}
	if wrapped, again := config.ForCommand([]string{"any"}, file, config.Overrides{Secret: os.Getenv("TOOLGW_SECRET")}); again == nil {
		return wrapped, nil
	}
	return nil, err
}

// leftAddress returns the admin URL of the wrapper that runs on a store, if one does.
func leftAddress(dir string) string {
	if dir == "" {
		return ""
	}
	address, _ := os.ReadFile(admin.AddressFile(dir))
	return strings.TrimSpace(string(address))
}
