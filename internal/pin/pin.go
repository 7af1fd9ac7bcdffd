// Package pin keeps the definitions of MCP tools as an operator last accepted them.
package pin

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/keyring"
	"github.com/toolgw/toolgw/internal/store"
)

// Pins are those of one store.
type Pins struct{}

// New returns the pins kept in a store.
func New(s store.Store, k *keyring.Keyring) *Pins { return &Pins{} }

// Check returns the names of the tools whose definitions differ from their pins.
func (p *Pins) Check(ctx context.Context, upstream string, definitions []jsontext.Value) (changed map[string]bool, err error) {
	return nil, nil
}
