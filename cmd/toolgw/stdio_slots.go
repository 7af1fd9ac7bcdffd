package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json"
)

const slotsFile = "slots.json"

// runSlots says which wrappers of one command in one run have which slot.
//
// Wrappers with the same environment share a slot, since an agent may send a call to any of them. Those with
// different environments may stand for two accounts, and are kept apart. But an environment may also change
// between launches, as when a credential has been renewed, and the wrapper must then find its calls again.
type runSlots []runSlot

type runSlot struct {
	// Launch is when the last launch to use the slot began, and Current is the environment that it had there.
	Launch  string `json:"launch"`
	Current string `json:"current"`
	// Environments are all that the slot has had.
	Environments []string `json:"environments"`
}

var errWhichSlot = errors.New("this run starts this server with several environments, and they have changed, so it is not " +
	"known which store has this wrapper's earlier calls; start it with the variables that it had, or give each such wrapper its own --dir in a new run")

// take returns the number of a wrapper's slot.
func (slots *runSlots) take(began, environment string) (int, error) {
	i := slices.IndexFunc(*slots, func(s runSlot) bool { return slices.Contains(s.Environments, environment) })
	unused := func(s runSlot) bool { return s.Launch != began }
	if i < 0 {
		switch i = slices.IndexFunc(*slots, unused); {
		case i < 0:
			i, *slots = len(*slots), append(*slots, runSlot{})
		case slices.ContainsFunc((*slots)[i+1:], unused):
			return 0, errWhichSlot
		}
		(*slots)[i].Environments = append((*slots)[i].Environments, environment)
	}
	slot := &(*slots)[i]
	if !unused(*slot) && slot.Current != environment {
		return 0, errWhichSlot
	}
	slot.Launch, slot.Current = began, environment
	return i + 1, nil
}

// takeSlot returns the folder of this wrapper's slot in stores. The caller holds the lock of stores.
func takeSlot(stores, began string) (string, error) {
	var slots runSlots
	path := filepath.Join(stores, slotsFile)
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, &slots)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("reading %s: %w", path, err)
	}
	n, err := slots.take(began, environmentDigest())
	if err != nil {
		return "", err
	}
	if text, err = json.Marshal(slots); err != nil {
		return "", err
	}
	return filepath.Join(stores, fmt.Sprint(n)), replaceFile(path, text)
}

// incidental matches the variables that a launch, a shell or a tracer sets, which do not tell one server from another.
var incidental = regexp.MustCompile(`(?i)^(TOOLGW_\w*|PATH|PWD|OLDPWD|SHLVL|_|TRACEPARENT|TRACESTATE|BAGGAGE)=`)

func environmentDigest() string {
	entries := slices.DeleteFunc(os.Environ(), incidental.MatchString)
	slices.Sort(entries)
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", entries)))
}

// replaceFile writes a file durably and in one step. The caller holds the lock of its folder.
func replaceFile(path string, text []byte) error {
	draft, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = draft.Write(text)
	if err = errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}
