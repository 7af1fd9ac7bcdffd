package pin

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

const maxDefinition = 256 << 10

// Definition is all that a server says of one tool.
type Definition struct {
	Digest string `json:"digest"`
	// Text is its JSON in canonical form, so that white space and the order of members do not
	// count as a change.
	Text  string    `json:"text,omitempty"`
	Since time.Time `json:"since"`
}

// define puts a definition into canonical form. Unlike RFC 8785, it keeps numbers as they are
// written, since rounding could hide a change.
func define(raw jsontext.Value, now time.Time) Definition {
	text := raw.Clone()
	if text.Format(jsontext.ReorderRawObjects(true)) != nil {
		// This fails if a name appears twice. The order then decides the meaning, so it is kept.
		text = raw.Clone()
		_ = text.Compact() // what is not JSON stays as it is
	}
	sum := sha256.Sum256(text)
	return Definition{Digest: hex.EncodeToString(sum[:]), Text: strings.ToValidUTF8(string(text), "\ufffd"), Since: now}
}

// listing holds the definitions that a server lists under one name. Normally there is one.
type listing struct {
	name        string
	definitions []Definition
}

// listings groups definitions by name. It returns the names that cannot be pinned in unfit.
func listings(definitions []jsontext.Value, now time.Time) (tools []listing, unfit map[string]bool) {
	unfit, places := map[string]bool{}, map[string]int{}
	for _, raw := range definitions {
		tool, _ := protocol.ParseObject(raw)
		name, d := tool.Text("name"), define(raw, now)
		i, listed := places[name]
		switch {
		case name == "", len(d.Text) > maxDefinition, !listed && len(tools) == maxPins:
			unfit[name] = true
		case listed:
			tools[i].definitions = append(tools[i].definitions, d)
		default:
			places[name], tools = len(tools), append(tools, listing{name, []Definition{d}})
		}
	}
	return slices.DeleteFunc(tools, func(l listing) bool { return unfit[l.name] }), unfit
}

// otherThan returns the first definition that is not the pinned one, or zero.
func (l listing) otherThan(pinned Definition) Definition {
	for _, d := range l.definitions {
		if d.Digest != pinned.Digest {
			return d
		}
	}
	return Definition{}
}
