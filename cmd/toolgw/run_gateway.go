package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/toolgw/toolgw/gateway"
	"github.com/toolgw/toolgw/internal/cli/launch"
	"github.com/toolgw/toolgw/internal/cli/owngateway"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// shortestSecret is the least length of a secret or an operator's token. A shorter value is none, and could
// be part of any variable.
const shortestSecret = 16

// usualConfig is the name that the docs give a config. No command reads it unasked, since a config can run
// programs, and the working folder may be anybody's.
const usualConfig = "toolgw.yaml"

func newOwnGateway() *cobra.Command {
	cmd := &cobra.Command{
		Use: owngateway.Command, Short: "The gateway that toolgw run starts", Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			launch.HideEnvironment()
			logQueue, err := startLog(cmd)
			if err != nil {
				return err
			}
			defer logQueue.Flush()
			go conserveMemory(cmd.Context())
			return owngateway.Serve(cmd.Context(), cmd.InOrStdin(), logQueue.Logger())
		},
	}
	addLogFlags(cmd)
	return cmd
}

// launchGateway is the gateway that a launch uses.
type launchGateway struct {
	admin *admin.Client
	// flags are those with which an operator command finds it.
	flags    string
	isSecret func(name, value string) bool
	leave    func()
}

// gatewayForLaunch returns the gateway that --admin names, or else joins the one of `toolgw run`.
func (o *operatorFlags) gatewayForLaunch(ctx context.Context, say func(string)) (launchGateway, error) {
	if o.adminURL() != "" {
		client, err := o.client()
		g := launchGateway{admin: client, leave: func() {}}
		if err != nil {
			return g, err
		}
		if o.url != "" {
			g.flags = flagsToReach(o.configFile, shellWord(o.url), "")
		}
		input := configInput(o.configFile)
		cfg, _ := loadConfig(input) // this machine need not have all that a gateway's config refers to
		g.isSecret = o.secretVariables(cfg, input)
		return g, nil
	}

	own, err := owngateway.Locate(o.ownSettings())
	if err != nil {
		return launchGateway{}, err
	}
	if _, err := os.Stat(usualConfig); err == nil && configInput(o.configFile).IsZero() {
		say("warning: " + usualConfig + " is not read, so none of its rules apply, and its store is not used; to use it, give --config " + usualConfig)
	}
	use, err := own.Join(ctx, say)
	if err != nil {
		return launchGateway{}, err
	}
	for _, warning := range own.Config.Warnings {
		say("warning: " + warning)
	}
	watching, stopWatching := context.WithCancel(context.WithoutCancel(ctx))
	var watcher sync.WaitGroup
	watcher.Go(func() { use.Restart(watching, own) })
	client, err := o.connect(use.AdminURL, secret.New(use.Token), false)
	return launchGateway{
		admin: client, flags: "--dir " + shellWord(own.Dir), isSecret: o.secretVariables(own.Config, config.Input{}),
		leave: func() {
			stopWatching()
			watcher.Wait()
			if waiting := leaveOwn(use, own.Dir, say); waiting.Approvals > 0 {
				say(fmt.Sprintf("left waiting for approval: %s. See: toolgw approvals list --dir %s", count(waiting.Approvals, "call"), shellWord(own.Dir)))
			}
		},
	}, err
}

// secretVariables returns the test for the variables that an agent must not get. cfg is nil if input could not
// be loaded, and every variable that it mentions then counts.
func (o *operatorFlags) secretVariables(cfg *config.Config, input config.Input) func(name, value string) bool {
	mentions := input.Text
	if text, err := os.ReadFile(input.File); err == nil {
		mentions = string(text)
	}
	secrets := o.knownSecrets(cfg)
	return func(name, value string) bool {
		switch {
		case slices.ContainsFunc(secrets, func(s string) bool { return len(s) >= shortestSecret && strings.Contains(value, s) }):
			return true
		case cfg != nil:
			return cfg.IsSecretVariable(name, value)
		default:
			return strings.Contains(mentions, "${"+name+"}") || strings.Contains(mentions, "${"+name+":")
		}
	}
}

// knownSecrets returns the operators' tokens and gateways' secrets that this command has been given or can
// read, and the tokens that are derived from those secrets. cfg may be nil.
func (o *operatorFlags) knownSecrets(cfg *config.Config) []string {
	if cfg == nil {
		cfg = &config.Config{Store: config.Store{Dir: config.DefaultDir}}
	}
	kept, _ := keyring.ReadSecret(cmp.Or(o.dir, os.Getenv("TOOLGW_DIR"), cfg.Store.Dir)) // there may be none
	known := []string{o.token, os.Getenv("TOOLGW_ADMIN_TOKEN")}
	for _, s := range append([]secret.Text{kept, secret.New(os.Getenv("TOOLGW_SECRET"))}, cfg.Secrets...) {
		if !s.IsZero() {
			known = append(known, s.Reveal(), keyring.OperatorToken(s).Reveal())
		}
	}
	return known
}

func (o *operatorFlags) ownSettings() owngateway.Settings {
	all := withEnvironment(gateway.Options{ConfigFile: o.configFile, Dir: o.dir})
	return owngateway.Settings{
		ConfigFile: all.ConfigFile, ConfigYAML: all.ConfigYAML, Dir: all.Dir, Redis: all.Redis,
		Listen: all.Listen, AdminListen: all.AdminListen, Mode: all.Mode, Secret: all.Secret,
	}
}

// leaveOwn gives up the gateway of `toolgw run`. If that ends it, it returns what is left waiting, and tells
// the user of the calls that will now not be sent.
func leaveOwn(use *owngateway.Use, dir string, say func(string)) owngateway.Waiting {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	waiting := use.Leave(ctx)
	if waiting.Deliveries > 0 {
		say(fmt.Sprintf("left waiting to be sent: %s. Nothing is sent until the gateway runs again; to keep it running: toolgw console --dir %s",
			count(waiting.Deliveries, "call"), shellWord(dir)))
	}
	return waiting
}
