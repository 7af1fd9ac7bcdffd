// Package pin notices when an MCP server changes the definition of a tool. It stores each tool's
// definition when it first sees it, and reports the tool as changed while the server lists another
// one, until an operator accepts that.
package pin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

const (
	// maxPins bounds the pins of one upstream. They never expire, since a changed
	// definition would then pass for a new one.
	maxPins  = 2000
	maxTries = 5
	pageSize = 200
)

// These are the refusals of Get and Accept.
var (
	ErrNotFound   = errors.New("no such tool is pinned")
	ErrNotOffered = errors.New("that is not the digest of a change that waits to be accepted")
)

var errContended = errors.New("the pins kept changing while they were checked")

// Pin is one tool's accepted definition, and any change that waits for an operator.
type Pin struct {
	Upstream string     `json:"upstream"`
	Tool     string     `json:"tool"`
	Pinned   Definition `json:"pinned"`
	// Offered is what the server last listed, if that was something else.
	Offered Definition `json:"offered,omitzero"`
}

// Changed reports whether the tool waits for an operator.
func (p Pin) Changed() bool { return p.Offered.Digest != "" }

// Pins reads and writes the pins in a store.
type Pins struct {
	store store.Store
	keys  *keyring.Keyring
}

// New returns the pins kept in a store.
func New(s store.Store, k *keyring.Keyring) *Pins { return &Pins{store: s, keys: k} }

func (p *Pins) key(upstream, tool string) string { return "pin/" + p.keys.Name("pin", upstream, tool) }

func (p *Pins) index(upstream string) string { return "pins/" + p.keys.Name("pins", upstream) }

// Check returns the names of the tools whose definitions differ from their pins, and
// records the difference. It pins a tool that it sees for the first time. A tool that
// cannot be pinned, because it is too large or there are too many, counts as changed.
func (p *Pins) Check(ctx context.Context, upstream string, definitions []jsontext.Value) (changed map[string]bool, err error) {
	tools, changed := listings(definitions, time.Now().UTC())
	for try := 0; len(tools) > 0; try++ {
		if try == maxTries {
			return nil, errContended
		}
		tools, err = p.compare(ctx, upstream, tools, changed)
		if err != nil {
			return nil, fmt.Errorf("checking the pins of %s: %w", upstream, err)
		}
	}
	return changed, nil
}

// compare fills in changed, and returns the tools whose pins another writer got to first.
func (p *Pins) compare(ctx context.Context, upstream string, tools []listing, changed map[string]bool) (again []listing, err error) {
	keys := make([]string, len(tools))
	for i, tool := range tools {
		keys[i] = p.key(upstream, tool.name)
	}
	records, err := p.store.Get(ctx, keys...)
	if err != nil {
		return nil, err
	}
	room, err := p.room(ctx, upstream, records)
	if err != nil {
		return nil, err
	}
	var writes []store.Write
	var written []listing
	for i, tool := range tools {
		pin := Pin{Upstream: upstream, Tool: tool.name, Pinned: tool.definitions[0]}
		switch {
		case records[i].Exists():
			pin, err = keyring.UnsealValue[Pin](p.keys, keys[i], records[i].Value)
			if err != nil {
				return nil, err
			}
		case room > 0:
			room--
		default:
			changed[tool.name] = true
			continue
		}
		offered := tool.otherThan(pin.Pinned)
		delete(changed, tool.name)
		if offered.Digest != "" {
			changed[tool.name] = true
		}
		if !records[i].Exists() || offered.Digest != pin.Offered.Digest {
			pin.Offered = offered
			writes, written = append(writes, p.write(pin, records[i].Token)), append(written, tool)
		}
	}
	if writes == nil {
		return nil, nil
	}
	results, err := p.store.Commit(ctx, store.Batch{Writes: writes})
	for i, result := range results {
		if !result.Applied {
			again = append(again, written[i])
		}
	}
	return again, err
}

// room returns how many more tools can be pinned. If none of the records is missing, no room is
// needed, and it returns zero without counting.
func (p *Pins) room(ctx context.Context, upstream string, records []store.Record) (int, error) {
	if !slices.ContainsFunc(records, func(r store.Record) bool { return !r.Exists() }) {
		return 0, nil
	}
	room := maxPins
	for _, err := range store.Members(ctx, p.store, p.index(upstream), store.Page{Limit: pageSize}) {
		if err != nil {
			return 0, err
		}
		room--
	}
	return room, nil
}

func (p *Pins) write(pin Pin, over store.Token) store.Write {
	key := p.key(pin.Upstream, pin.Tool)
	return store.Write{
		Key: key, If: over, Token: store.NewToken(), Value: keyring.SealValue(p.keys, key, pin),
		Join: []store.Place{{Index: p.index(pin.Upstream)}},
	}
}
