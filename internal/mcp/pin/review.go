package pin

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// List returns an upstream's pins by name, without the text of their definitions.
func (p *Pins) List(ctx context.Context, upstream string) ([]Pin, error) {
	var pins []Pin
	for member, err := range store.Members(ctx, p.store, p.index(upstream), store.Page{Limit: pageSize}) {
		if err != nil {
			return nil, err
		}
		pin, err := keyring.UnsealValue[Pin](p.keys, member.Key, member.Value)
		if err != nil {
			return nil, err
		}
		pin.Pinned.Text, pin.Offered.Text = "", ""
		pins = append(pins, pin)
	}
	slices.SortFunc(pins, func(a, b Pin) int { return strings.Compare(a.Tool, b.Tool) })
	return pins, nil
}

// Get returns one tool's pin, or ErrNotFound.
func (p *Pins) Get(ctx context.Context, upstream, tool string) (Pin, error) {
	pin, _, err := p.read(ctx, upstream, tool)
	return pin, err
}

func (p *Pins) read(ctx context.Context, upstream, tool string) (Pin, store.Token, error) {
	key := p.key(upstream, tool)
	record, err := store.GetOne(ctx, p.store, key)
	if err != nil {
		return Pin{}, store.Absent, err
	}
	if !record.Exists() {
		return Pin{}, store.Absent, ErrNotFound
	}
	pin, err := keyring.UnsealValue[Pin](p.keys, key, record.Value)
	return pin, record.Token, err
}

// Accept pins the offered definition if it has this digest, and otherwise returns
// ErrNotOffered. The digest ensures that the operator accepts the definition that they saw.
func (p *Pins) Accept(ctx context.Context, upstream, tool, digest string) (Pin, error) {
	for range maxTries {
		pin, token, err := p.read(ctx, upstream, tool)
		if err != nil {
			return Pin{}, err
		}
		if !pin.Changed() || pin.Offered.Digest != digest {
			return Pin{}, ErrNotOffered
		}
		pin.Pinned, pin.Offered = pin.Offered, Definition{}
		pin.Pinned.Since = time.Now().UTC()
		if result, err := store.Swap(ctx, p.store, p.write(pin, token)); err != nil || result.Applied {
			return pin, err
		}
	}
	return Pin{}, errContended
}
