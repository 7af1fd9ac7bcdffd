package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/toolgw/toolgw/gateway"
	"github.com/toolgw/toolgw/internal/cli/launch"
	"github.com/toolgw/toolgw/internal/cli/owngateway"
	"github.com/toolgw/toolgw/internal/mcp/bridge"
	"github.com/toolgw/toolgw/internal/store/embedded"
)

// A wrapper is a `toolgw stdio` process. Unless it is given a store, it uses one in the user's state
// folder that belongs to its command and its working folder. Only one process can open a store, so
// each such pair has numbered stores, called slots, for wrappers that run at the same time.
const (
	maxSlots = 64
	// handOverTime is how long a wrapper waits for the last one to release a slot. It is longer
	// than a write that runs into the default time-out.
	handOverTime = 90 * time.Second
	handOverPoll = 50 * time.Millisecond
)

// openWrapper opens the gateway on the store that the options name, or else on the first free slot.
// A wrapper that is restarted thus gets the same slot again, and finds its earlier actions.
// around may be nil. The wrapper serves until the returned context ends.
func openWrapper(ctx context.Context, o gateway.Options, around *launch.Enclosing) (context.Context, *gateway.Gateway, error) {
	if o.ConfigFile != "" || o.ConfigYAML != "" || o.Dir != "" || o.Redis != "" {
		g, err := gateway.Open(ctx, o)
		return ctx, g, err
	}
	if around != nil {
		return openInLaunch(ctx, o, around)
	}
	stores, err := storesOf(o.Command)
	if err != nil {
		return nil, nil, fmt.Errorf("finding a folder for the store: %w; give --dir", err)
	}
	for slot := 1; ; slot++ {
		o.Dir = filepath.Join(stores, strconv.Itoa(slot))
		if g, err := openSlot(ctx, o); !errors.Is(err, embedded.ErrLocked) || slot == maxSlots {
			return ctx, g, err
		}
	}
}

// storesOf returns the folder that holds the slots of a command in the current working folder.
// An earlier version of toolgw named that folder after the command alone. If such a folder exists,
// the first working folder to ask takes it over, so that its actions are still found.
func storesOf(command []string) (string, error) {
	state, err := owngateway.StateDir()
	if err != nil {
		return "", err
	}
	folder, err := bridge.WorkingFolder()
	if err != nil {
		return "", err
	}
	named := func(words ...string) string {
		digest := sha256.Sum256(fmt.Appendf(nil, "%q", words))
		return filepath.Join(state, "stdio", fmt.Sprintf("%x", digest[:8]))
	}
	if earlier := named(command...); claimFor(folder, earlier) {
		return earlier, nil
	}
	return named(append([]string{folder, ""}, command...)...), nil
}

// claimFor reports whether dir exists and belongs to a working folder. If dir has no owner yet, that
// folder becomes its owner.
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

// openSlot fails with embedded.ErrLocked only if another wrapper is serving a client from the slot.
// If that wrapper's client has left, openSlot waits for it to exit. It may be finishing the very
// write that the client is about to retry, and a gateway on another slot would send that again.
func openSlot(ctx context.Context, o gateway.Options) (*gateway.Gateway, error) {
	deadline := time.Now().Add(handOverTime)
	for first := true; ; first = false {
		g, err := gateway.Open(ctx, o)
		switch {
		case !errors.Is(err, embedded.ErrLocked), stdioAdminURL(o.Dir) != "":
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
