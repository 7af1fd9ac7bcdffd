package test

import (
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/goccy/go-yaml"

	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/test/rig"
)

// exampleVariable matches a ${NAME} that has no default.
var exampleVariable = regexp.MustCompile(`\$\{(\w+)\}`)

func exampleFile(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("../examples", filepath.Join(path...)))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func exampleDecode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

// exampleConfig loads a config. Only the variables for which given returns true are set.
func exampleConfig(t *testing.T, text, dir string, given func(name string) bool) *config.Config {
	t.Helper()
	for _, m := range exampleVariable.FindAllStringSubmatch(text, -1) {
		if !given(m[1]) {
			t.Errorf("the config needs %s, which its container is not given", m[1])
		}
		t.Setenv(m[1], strings.Repeat(m[1], 32))
	}
	cfg, err := config.Parse([]byte(text), "toolgw.yaml", dir, config.Overrides{})
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func examplePort(address string) int {
	port, _ := strconv.Atoi(address[strings.LastIndex(address, ":")+1:]) // 0 matches no port
	return port
}

// exampleOutlastsWrites checks that the grace period for stopping a gateway is long enough for
// its writes to finish.
func exampleOutlastsWrites(t *testing.T, cfg *config.Config, grace time.Duration) {
	t.Helper()
	for _, upstream := range cfg.Upstreams {
		for _, tool := range upstream.Tools {
			if grace <= tool.Timeout {
				t.Errorf("the gateway has %v to stop, but %s may take %v", grace, tool.Name, tool.Timeout)
			}
		}
	}
}

// exampleFitsMemory checks a container's memory limit, in GiB with the given suffix, against the rule in
// docs/overload.md: 1 GiB at the default bounds, and more in proportion to the bound that is raised most.
func exampleFitsMemory(t *testing.T, cfg *config.Config, limit, suffix string) {
	t.Helper()
	own := cfg.Requests
	usual := exampleConfig(t, "auth: {}\nupstreams: {api: {url: 'http://127.0.0.1:9000'}}", t.TempDir(), nil).Requests
	ratio := func(a, b int64) float64 { return float64(a) / float64(b) }
	need := max(1, ratio(own.MaxBuffered, usual.MaxBuffered), ratio(own.MaxBody, usual.MaxBody),
		ratio(own.MaxCalls, usual.MaxCalls), ratio(own.MaxConnections, usual.MaxConnections))
	number, inGiB := strings.CutSuffix(limit, suffix)
	if has, _ := strconv.ParseFloat(number, 64); !inGiB || has < need {
		t.Errorf("the gateway's memory limit is %q, but its bounds need %g%s", limit, need, suffix)
	}
}

func TestExampleConfigsLoad(t *testing.T) {
	var found int
	err := fs.WalkDir(os.DirFS("../examples"), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == "node_modules":
			return fs.SkipDir
		case filepath.Ext(path) != ".yaml":
			return nil
		}
		if text := exampleFile(t, path); strings.Contains("\n"+text, "\nupstreams:") {
			found++
			t.Run(path, func(t *testing.T) {
				exampleConfig(t, text, filepath.Join("../examples", filepath.Dir(path)), func(string) bool { return true })
			})
		}
		return nil
	})
	if err != nil || found == 0 {
		t.Fatalf("found %d configs: %v", found, err)
	}
}

func TestExampleCompose(t *testing.T) {
	compose := exampleDecode[struct {
		Services map[string]struct {
			Environment     map[string]string
			Networks, Ports []string
			Command         []string
			Grace           time.Duration `yaml:"stop_grace_period"`
			Memory          string        `yaml:"mem_limit"`
		}
		Networks map[string]struct{ Internal bool }
	}](t, exampleFile(t, "compose/compose.yaml"))
	gateway, agent := compose.Services["toolgw"], compose.Services["agent"]
	cfg := exampleConfig(t, exampleFile(t, "compose/config/toolgw.yaml"), t.TempDir(), func(name string) bool {
		return gateway.Environment[name] != ""
	})
	exampleOutlastsWrites(t, cfg, gateway.Grace)
	exampleFitsMemory(t, cfg, gateway.Memory, "g")

	shop := cfg.Upstream("shop")
	rig.Equal(t, "the agent's URL", agent.Environment["MCP_URL"], "http://toolgw"+cfg.Listen+shop.Mount)
	rig.Equal(t, "the shop's address", shop.URL.Host, "shop:"+compose.Services["shop"].Environment["PORT"])
	rig.Equal(t, "the store is the Redis service", strings.Contains(cfg.Store.Redis.Reveal(), "@redis:6379/"), true)
	exampleRedisKeepsData(t, compose.Services["redis"].Command)
	postgres := compose.Services["postgres"].Environment
	exampleReachesPostgres(t, cfg, postgres["POSTGRES_USER"], "postgres:5432")
	rig.Equal(t, "the password that PostgreSQL is given", postgres["POSTGRES_PASSWORD"], gateway.Environment["POSTGRES_PASSWORD"])

	for name, service := range compose.Services {
		meets := func(networks []string) bool {
			return slices.ContainsFunc(networks, func(n string) bool { return slices.Contains(service.Networks, n) })
		}
		rig.Equal(t, "the gateway reaches "+name, meets(gateway.Networks), true)
		rig.Equal(t, "the agent reaches "+name, meets(agent.Networks), name == "agent" || name == "toolgw")
		rig.Equal(t, "ports that "+name+" publishes", len(service.Ports), 0)
	}
	for _, network := range agent.Networks {
		rig.Equal(t, "the network "+network+" is internal", compose.Networks[network].Internal, true)
	}
}

// exampleReachesPostgres checks the history's URL. PostgreSQL's image names its database after its user.
func exampleReachesPostgres(t *testing.T, cfg *config.Config, user, address string) {
	t.Helper()
	u, err := url.Parse(cfg.History.Postgres.Reveal())
	rig.Equal(t, "parsing the history's URL", err, nil)
	rig.Equal(t, "the history's URL", u.User.Username()+"@"+u.Host+u.Path, user+"@"+address+"/"+user)
}

// exampleRedisKeepsData checks the command line of an example's Redis. Without maxmemory the gateway
// can keep no headroom.
func exampleRedisKeepsData(t *testing.T, command []string) {
	t.Helper()
	for _, setting := range []string{"--appendonly yes", "--maxmemory-policy noeviction", "--maxmemory 1gb"} {
		rig.Equal(t, "Redis has "+setting, strings.Contains(strings.Join(command, " "), setting), true)
	}
}
