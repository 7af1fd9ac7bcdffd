package gateway

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"

	"github.com/toolgw/toolgw/internal/config"
)

// Options say where a gateway's config comes from: ConfigFile or ConfigYAML, or else one of
// Upstream, Command and Handler.
type Options struct {
	// ConfigFile is the path of a YAML or JSON config.
	ConfigFile string
	// ConfigYAML is a whole config, in place of ConfigFile. Its relative paths start at the
	// working folder.
	ConfigYAML string
	// Upstream is the URL of one API to front, with no file and no authentication.
	Upstream string
	// Protocol is what Upstream speaks: "http", the default, or "mcp".
	Protocol string
	// Command is a stdio MCP server to wrap, for ServeStdio. It stands in place of
	// Upstream, and a config may then be given or not.
	Command []string
	// Handler makes the gateway middleware. Without a config it gets all calls; with
	// one, those of the upstreams that say `handler: true`. It runs on a goroutine of
	// its own, and a panic in it is an unknown outcome.
	Handler http.Handler

	// These replace the config's listen, admin.listen, store.dir, store.redis and mode.
	Listen      string
	AdminListen string
	Dir         string
	Redis       string
	Mode        string
	// Secret is used if the config has no secret.
	Secret string
	// LocalToken is one more token for the admin API, for the program that starts the gateway. It may view,
	// and make agents' tokens. If the config lists no operators, it may do everything.
	LocalToken string
	// LocalProxy makes a gateway that listens on loopback a forward proxy even if its config lacks the key
	// proxy. It then guards the hosts that no upstream names, and passes their WebSockets.
	LocalProxy bool
	// ShareDir lets several gateways on this machine use one embedded store at once, as replicas. All of
	// them must set it, and the first must have opened before the others do.
	ShareDir bool

	// Log is the process log. It defaults to slog.Default(). If it blocks, lines are queued and then dropped.
	Log *slog.Logger
}

// loadResult is the result of one attempt to load the config. sources describes the files that
// were read, even if the attempt failed.
type loadResult struct {
	config  *config.Config
	err     error
	sources config.Sources
}

func (o Options) load() loadResult {
	cfg, err := o.read()
	if err != nil {
		return loadResult{err: err, sources: config.SourcesOf(err)}
	}
	switch i := slices.IndexFunc(cfg.Upstreams, func(u *config.Upstream) bool { return u.Handler }); {
	case i >= 0 && o.Handler == nil:
		err = fmt.Errorf("upstreams.%s.handler: only a Go program can give the gateway a handler; use url", cfg.Upstreams[i].Name)
	case i < 0 && o.Handler != nil:
		err = errors.New("no upstream would use the handler; write handler: true in place of one's url")
	}
	return loadResult{cfg, err, cfg.Sources}
}

func (o Options) input() config.Input { return config.Input{File: o.ConfigFile, Text: o.ConfigYAML} }

func (o Options) read() (*config.Config, error) {
	input, overrides := o.input(), config.Overrides{
		Listen: o.Listen, AdminListen: o.AdminListen, Dir: o.Dir, Redis: o.Redis, Secret: o.Secret, Protocol: o.Protocol, Mode: o.Mode,
		LocalToken: o.LocalToken, LocalProxy: o.LocalProxy, ShareDir: o.ShareDir,
	}
	switch {
	case len(o.Command) > 0 && o.Upstream == "":
		return config.ForCommand(o.Command, input, overrides)
	case len(o.Command) > 0:
		return nil, errors.New("give either a command or an upstream's URL")
	case o.Handler != nil && input.IsZero() && o.Upstream == "":
		return config.ForHandler(overrides)
	case input.IsZero() == (o.Upstream == ""):
		return nil, errors.New("give either a config file or an upstream's URL")
	case o.Protocol != "" && o.Upstream == "":
		return nil, errors.New("a protocol goes with an upstream's URL; in a config file each upstream has its own")
	case o.Upstream != "":
		return config.ForUpstream(o.Upstream, overrides)
	default:
		return config.Load(input, overrides)
	}
}
