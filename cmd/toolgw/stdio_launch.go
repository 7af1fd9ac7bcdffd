package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/toolgw/toolgw/gateway"
	"github.com/toolgw/toolgw/internal/cli/launch"
	"github.com/toolgw/toolgw/internal/cli/owngateway"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/mcp/bridge"
)

// A wrapper that an agent starts within `toolgw run` names that run and launch in its calls, so that they
// are replayed too. That works only if the next launch's wrapper gets the same store. So each run has slots
// of its own, and the wrappers of an earlier launch exit when one of a later launch starts.
const (
	// launchFile holds when the latest launch began. The texts sort by time.
	launchFile   = "launch"
	launchLayout = "2006-01-02T15:04:05.000000000Z"
	launchPoll   = 200 * time.Millisecond
	// runStoreLife is how long a run's slots outlast its last wrapper. It is the default audit.retention.
	runStoreLife = 30 * 24 * time.Hour
)

var errLaterLaunch = errors.New("a later launch of this run has taken over")

// joinLaunch returns the launch within which this wrapper runs, or nil, and a context whose calls name it.
//
// It takes the launch's proxy away from the server. A call that is replayed never reaches the server, so the
// launch's gateway would miss the requests that the server had made for it, and find that the launch has diverged.
func joinLaunch(ctx context.Context) (context.Context, *launch.Enclosing, error) {
	around, err := launch.FindEnclosing()
	if around == nil || err != nil {
		return ctx, nil, err
	}
	header := http.Header{httpio.RunHeader: {around.Run}}
	if around.Launch != "" {
		header.Set(httpio.LaunchHeader, around.Launch)
	}
	return bridge.WithHeader(ctx, header), around, around.RestoreRouting()
}

// tokenFor returns the agent's token for the upstream at url. The launch's own is given only to its gateway.
func tokenFor(url string, around *launch.Enclosing) string {
	token := os.Getenv("TOOLGW_TOKEN")
	if token == "" && around != nil && strings.HasPrefix(url+"/", around.URL+"/") {
		return around.Token
	}
	return token
}

// openInLaunch opens the gateway on this wrapper's slot of a run. The context that it returns ends when a
// later launch has taken over.
func openInLaunch(ctx context.Context, o gateway.Options, around *launch.Enclosing) (context.Context, *gateway.Gateway, error) {
	stores, err := storesInRun(o.Command, around)
	if err != nil {
		return nil, nil, fmt.Errorf("finding a folder for the store: %w; give --dir", err)
	}
	lock, err := owngateway.LockFolder(stores)
	if err != nil {
		return nil, nil, err
	}
	defer lock.Close() // it also covers Open, which makes the secret of a new store
	began := around.Began.UTC().Format(launchLayout)
	if launchIn(stores) > began {
		return nil, nil, errLaterLaunch
	}
	if err := replaceFile(filepath.Join(stores, launchFile), []byte(began)); err != nil {
		return nil, nil, err
	}
	if o.Dir, err = takeSlot(stores, began); err != nil {
		return nil, nil, err
	}
	o.ShareDir = true
	g, err := gateway.Open(ctx, o)
	if err != nil {
		return nil, nil, err
	}
	ctx, end := context.WithCancel(ctx)
	go func() {
		defer end()
		for touched := time.Now(); ctx.Err() == nil; time.Sleep(launchPoll) {
			if launchIn(stores) > began {
				o.Log.Warn(errLaterLaunch.Error())
				return
			}
			if time.Since(touched) > time.Hour { // so that the store of a running wrapper is never taken for unused
				touched = time.Now()
				_ = os.Chtimes(filepath.Join(stores, launchFile), touched, touched) // it is tried again
			}
		}
	}()
	return ctx, g, nil
}

// storesInRun is storesOf for a wrapper within a launch. It also removes the slots of runs that are long over.
func storesInRun(command []string, around *launch.Enclosing) (string, error) {
	state, err := owngateway.StateDir()
	if err != nil {
		return "", err
	}
	folder, err := bridge.WorkingFolder()
	if err != nil {
		return "", err
	}
	runs := filepath.Join(state, "stdio-runs")
	digest := sha256.Sum256(fmt.Appendf(nil, "%q", append([]string{around.Run, around.Agent, around.User, folder}, command...)))
	launch.RemoveUnused(runs, "", launchFile, runStoreLife)
	stores := filepath.Join(runs, fmt.Sprintf("%x", digest[:12]))
	return stores, os.MkdirAll(stores, 0o700)
}

func launchIn(dir string) string {
	text, _ := os.ReadFile(filepath.Join(dir, launchFile)) // an empty text sorts before every launch
	return string(text)
}
