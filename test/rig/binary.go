package rig

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// The Makefile builds toolgw once for all test packages, and puts the absolute paths in
// these environment variables. Without them, each package builds its own from the source.
const (
	staticBinaryVariable = "TOOLGW_TEST_BINARY"
	raceBinaryVariable   = "TOOLGW_TEST_RACE_BINARY"
)

// raceEnabled is true when the tests were built with the race detector.
var raceEnabled bool

// serveBinary runs `toolgw serve`, and commandBinary runs every other command. They are
// the same file unless Main gives serveBinary the race detector.
var serveBinary, commandBinary string

// Main provides toolgw and runs a package's tests. If the tests have the race detector,
// so does `toolgw serve`. The other commands run without it: tests run hundreds of them,
// and the detector makes each take three times as long to start.
func Main(m *testing.M) int {
	return MainWith(m, func(binary string) error {
		if err := BuildStatic(binary); err != nil || !raceEnabled {
			return err
		}
		serveBinary = binary + "-race"
		return buildRace(serveBinary)
	})
}

// MainWith is like Main, but build writes the one binary that runs every command. It is
// given a path in a temporary folder, and may put other files beside it.
func MainWith(m *testing.M, build func(binary string) error) int {
	dir, err := os.MkdirTemp("", "toolgw-test")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer os.RemoveAll(dir)
	commandBinary = filepath.Join(dir, "toolgw")
	serveBinary = commandBinary
	if err := build(commandBinary); err != nil {
		fmt.Fprintln(os.Stderr, "building toolgw:", err)
		return 1
	}
	catchIgnoredSignals()
	return m.Run()
}

// catchIgnoredSignals gives the processes that tests start the default for each signal, also if the tests run under
// nohup or in a script's background. A process inherits an ignored signal, but not a caught one.
func catchIgnoredSignals() {
	for _, s := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(s) {
			signal.Notify(make(chan os.Signal, 1), s)
		}
	}
}

// BuildStatic puts toolgw at a path, built as it is shipped: static, and without the race
// detector. It uses the flags of `make build`, so the two share compiled packages.
func BuildStatic(binary string) error {
	if built := os.Getenv(staticBinaryVariable); built != "" {
		return os.Symlink(built, binary)
	}
	return Build(binary, []string{"CGO_ENABLED=0"}, "-trimpath")
}

func buildRace(binary string) error {
	if built := os.Getenv(raceBinaryVariable); built != "" {
		return os.Symlink(built, binary)
	}
	return Build(binary, nil, "-race")
}

// Build runs go build on toolgw, with extra environment variables and flags. It leaves out
// the debugger's tables, which take a third of the linker's time. Stack traces do not use them.
func Build(binary string, env []string, flags ...string) error {
	args := append([]string{"build", "-o", binary, "-ldflags=-w"}, flags...)
	cmd := exec.Command("go", append(args, "github.com/toolgw/toolgw/cmd/toolgw")...)
	cmd.Env = append(os.Environ(), env...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return nil
}

// Binary returns the path of the toolgw that runs `toolgw serve`.
func Binary() string {
	dependOnSources()
	return serveBinary
}

// CommandBinary returns the path of the toolgw that runs other commands. It never has
// the race detector.
func CommandBinary() string {
	dependOnSources()
	return commandBinary
}

// dependOnSources keeps go test from reporting a cached pass after toolgw has changed. The
// cache knows nothing of a binary that a test runs, but it does watch the files in every
// folder that a running test lists. So this lists all folders of the module.
var dependOnSources = sync.OnceFunc(func() {
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		panic(fmt.Errorf("finding the module: %w", err))
	}
	root := filepath.Dir(strings.TrimSpace(string(goMod)))
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && slices.Contains([]string{".git", "bin", "node_modules"}, entry.Name()) && path != root {
			return fs.SkipDir
		}
		return nil
	})
})
