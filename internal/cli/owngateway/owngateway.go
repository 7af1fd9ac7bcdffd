// Package owngateway runs the gateway that `toolgw run` uses when it is given none.
//
// Only one process can open an embedded store, while any number of launches and operator commands may
// need it at once, and any of them may end first. So the gateway is a process of its own. The first user
// starts it, the others find it, and it exits when the last has left. Since it is outside their process
// groups, neither Ctrl-C nor a kill of the agent cuts off a write that is with its tool.
//
// The processes agree through three file locks, which the system releases however a process ends:
//
//	users     is shared by every user. The gateway waits for it exclusively, and then exits.
//	serving   is held by the gateway while it takes calls, and its state file is current.
//	changing  is held by a gateway while it starts or stops.
package owngateway

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/toolgw/toolgw/gateway"
	"github.com/toolgw/toolgw/internal/config"
)

// defaultConfig guards every host. WebSockets pass, because refusing them would break agents that
// nobody has asked the gateway to restrict.
const defaultConfig = "{auth: {}, proxy: {others: guard, websockets: pass}}"

// Settings say which gateway is meant. They are as in gateway.Options, and may all be empty.
type Settings struct {
	ConfigFile, ConfigYAML string
	Dir, Redis             string
	Listen, AdminListen    string
	Mode, Secret           string
}

func (s Settings) hasConfig() bool { return s.ConfigFile != "" || s.ConfigYAML != "" }

func (s Settings) options() gateway.Options {
	o := gateway.Options{
		ConfigFile: s.ConfigFile, ConfigYAML: s.ConfigYAML, Dir: s.Dir, Redis: s.Redis,
		Listen: s.Listen, AdminListen: s.AdminListen, Mode: s.Mode, Secret: s.Secret,
	}
	if !s.hasConfig() {
		o.ConfigYAML = defaultConfig
	}
	return o
}

// Gateway is a gateway that may be running or not.
type Gateway struct {
	Config *config.Config
	// Dir is what operator commands find it by. It is the embedded store's folder, or with Redis one that
	// holds no store.
	Dir      string
	settings Settings
}

// Locate loads the config that settings name, and finds the folder of its gateway. With no config and no
// store that is DefaultDir, whatever the working folder, because a launch that looked in another store
// would start its run over.
func Locate(s Settings) (*Gateway, error) {
	var err error
	if !s.hasConfig() && s.Dir == "" && s.Redis == "" {
		if s.Dir, err = DefaultDir(); err != nil {
			return nil, fmt.Errorf("finding a folder for the store: %w; give --dir", err)
		}
	}
	for _, path := range []*string{&s.ConfigFile, &s.Dir} {
		if *path != "" {
			if *path, err = filepath.Abs(*path); err != nil {
				return nil, err
			}
		}
	}
	if usual, _ := DefaultDir(); s.Dir == usual && usual != "" {
		s.Secret = "" // that store has its own, and TOOLGW_SECRET is meant for some other gateway
	}
	o := s.options()
	cfg, err := config.Load(config.Input{File: o.ConfigFile, Text: o.ConfigYAML}, config.Overrides{
		Listen: s.Listen, AdminListen: s.AdminListen, Dir: s.Dir, Redis: s.Redis, Secret: s.Secret, Mode: s.Mode,
	})
	if err != nil {
		return nil, err
	}
	if path := cfg.Sources.ReadOnce(); path != "" {
		return nil, errors.New(path + " is not a regular file, so the gateway's process cannot read it; use a file or " + config.TextVariable)
	}
	g := &Gateway{Config: cfg, Dir: cfg.Store.Dir, settings: s}
	if g.Dir == "" {
		state, err := StateDir()
		if err != nil {
			return nil, err
		}
		g.Dir = filepath.Join(state, "run-redis", digest(s.ConfigFile, s.ConfigYAML, s.Redis)[:16])
	}
	return g, nil
}

// fingerprint differs between gateways that would treat calls differently. It leaves out the content of
// files, since a running gateway follows their changes.
func (g *Gateway) fingerprint(salt string) string {
	parts := []string{salt, g.settings.ConfigFile, g.settings.ConfigYAML, cmp.Or(g.settings.Mode, "enforce")}
	for _, name := range slices.Sorted(maps.Keys(g.Config.Variables)) {
		parts = append(parts, name, g.Config.Variables[name].Reveal())
	}
	return digest(parts...)
}

func digest(parts ...string) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}

// DefaultDir returns the store's folder for a `toolgw run` that has no config.
func DefaultDir() (string, error) {
	state, err := StateDir()
	if err != nil {
		return "", err
	}
	return filepath.Join(state, "run"), nil
}

// StateDir returns the folder in which toolgw keeps this user's stores.
func StateDir() (string, error) {
	dir := os.Getenv("XDG_STATE_HOME")
	var err error
	switch {
	case filepath.IsAbs(dir):
	case runtime.GOOS == "windows":
		dir, err = os.UserCacheDir() // LocalAppData
	case runtime.GOOS == "darwin":
		dir, err = os.UserConfigDir() // Application Support
	default:
		dir, err = os.UserHomeDir()
		dir = filepath.Join(dir, ".local", "state")
	}
	return filepath.Join(dir, "toolgw"), err
}
