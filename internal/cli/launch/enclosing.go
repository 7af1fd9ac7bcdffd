package launch

import (
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const enclosingFile = "launch.json"

// Enclosing is the launch within which a process runs, such as a `toolgw stdio` that the agent has started.
//
// MCP clients start their servers with only a few variables, so one of our own would not arrive. They all
// pass on PATH. So the launch's folder is added to the end of PATH, and holds this as a file.
type Enclosing struct {
	URL, Token       string
	Run, Agent, User string
	// Launch is empty with --no-replay.
	Launch string
	// Began orders the launches on this machine.
	Began time.Time
	// Routing has the proxy and trust variables that the launch has set, and Before those that it has
	// replaced or removed.
	Routing, Before map[string]string
}

func pathWith(dir string) string {
	path, set := os.LookupEnv("PATH")
	if !set { // keep what programs assume without one
		path = "/usr/local/bin:/usr/bin:/bin"
	}
	return "PATH=" + path + string(os.PathListSeparator) + dir
}

func (e Enclosing) write(dir string) error {
	text, err := json.Marshal(e, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, enclosingFile), text, 0o600)
}

// FindEnclosing returns the innermost launch within which this process runs, or nil.
func FindEnclosing() (*Enclosing, error) {
	for _, dir := range slices.Backward(filepath.SplitList(os.Getenv("PATH"))) {
		if !strings.HasPrefix(filepath.Base(dir), folderPrefix) {
			continue
		}
		text, err := readOwn(filepath.Join(dir, enclosingFile))
		if errors.Is(err, os.ErrNotExist) { // such as in a shell that has outlived its launch
			continue
		}
		if err != nil {
			return nil, err
		}
		e := &Enclosing{}
		return e, json.Unmarshal(text, e)
	}
	return nil, nil //nolint:nilnil // most processes run within none
}

// readOwn refuses another user's file, since what a launch's file says becomes a server's environment.
func readOwn(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !isOwn(info) {
		return nil, cmp.Or(err, errors.New(path+" belongs to another user"))
	}
	return io.ReadAll(file)
}

// RestoreRouting gives this process the proxy and trust variables that it would have had outside the launch.
// Those that its client has set to something else stay.
func (e *Enclosing) RestoreRouting() (err error) {
	inherited := false
	for name, value := range e.Routing {
		if os.Getenv(name) == value {
			inherited, err = true, errors.Join(err, os.Unsetenv(name))
		}
	}
	for name, value := range e.Before {
		if _, set := os.LookupEnv(name); inherited && !set {
			err = errors.Join(err, os.Setenv(name, value))
		}
	}
	return err
}
