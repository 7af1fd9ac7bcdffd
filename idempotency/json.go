package idempotency

import (
	"bytes"
	"crypto/sha256"
	"slices"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// canonicalizer writes JSON in a form that is equal for equal values. It is not
// RFC 8785, which rounds numbers and would give two large ids one fingerprint.
type canonicalizer struct {
	decoder jsontext.Decoder
	out     []byte
	text    []byte   // the string last read, unescaped
	members []member // of the objects that are open
}

// member locates one name and its value in out.
type member struct{ start, nameEnd, end int }

var canonicalizers = sync.Pool{New: func() any { return new(canonicalizer) }}

// appendJSON appends the canonical form of a value, less the ignored paths.
func appendJSON(buf, value []byte, ignore [][]string) ([]byte, error) {
	c := canonicalizers.Get().(*canonicalizer)
	c.decoder.Reset(bytes.NewBuffer(value), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	c.out, c.members = buf, c.members[:0]
	err := c.value(ignore)
	buf, c.out = c.out, nil
	if len(value) <= 64<<10 { // a pooled decoder keeps its input alive
		canonicalizers.Put(c)
	}
	return buf, err
}

func (c *canonicalizer) value(ignore [][]string) error {
	switch c.decoder.PeekKind() {
	case '{':
		return c.object(ignore)
	case '[':
		return c.array(ignore)
	}
	raw, err := c.decoder.ReadValue()
	switch {
	case err != nil:
		return err
	case raw.Kind() == '"':
		c.string(raw)
	case raw.Kind() == '0':
		c.out = appendNumber(c.out, raw)
	default:
		c.out = append(c.out, raw[0])
	}
	return nil
}

func (c *canonicalizer) string(raw []byte) {
	var err error
	if c.text, err = jsontext.AppendUnquote(c.text[:0], raw); err != nil {
		// Unescaping turns all broken Unicode into U+FFFD, which would merge
		// strings that differ.
		c.out = appendText(c.out, 'r', raw)
		return
	}
	c.out = appendText(c.out, 's', c.text)
}

func (c *canonicalizer) array(ignore [][]string) error {
	if _, err := c.decoder.ReadToken(); err != nil {
		return err
	}
	c.out = append(c.out, '[')
	for c.decoder.PeekKind() != ']' {
		if err := c.value(ignore); err != nil {
			return err
		}
	}
	c.out = append(c.out, ']')
	_, err := c.decoder.ReadToken()
	return err
}

// object leaves a digest of its sorted members, so that the work stays linear
// however deeply objects nest.
func (c *canonicalizer) object(ignore [][]string) error {
	if _, err := c.decoder.ReadToken(); err != nil {
		return err
	}
	start, first := len(c.out), len(c.members)
	for c.decoder.PeekKind() != '}' {
		if err := c.member(ignore); err != nil {
			return err
		}
	}
	// Stable, because upstreams differ on which of two equal names counts.
	members := c.members[first:]
	slices.SortStableFunc(members, func(a, b member) int {
		return bytes.Compare(c.out[a.start:a.nameEnd], c.out[b.start:b.nameEnd])
	})
	unsorted := len(c.out)
	for _, m := range members {
		c.out = append(c.out, c.out[m.start:m.end]...)
	}
	sum := sha256.Sum256(c.out[unsorted:])
	c.out, c.members = append(append(c.out[:start], '{'), sum[:]...), c.members[:first]
	_, err := c.decoder.ReadToken()
	return err
}

func (c *canonicalizer) member(ignore [][]string) error {
	name, err := c.decoder.ReadValue()
	if err != nil {
		return err
	}
	m := member{start: len(c.out)}
	c.string(name)
	m.nameEnd = len(c.out)

	var below [][]string
	for _, path := range ignore {
		if path[0] != "*" && path[0] != string(c.text) {
			continue
		}
		if len(path) == 1 {
			c.out = c.out[:m.start]
			return c.decoder.SkipValue()
		}
		below = append(below, path[1:])
	}
	err = c.value(below)
	m.end = len(c.out)
	c.members = append(c.members, m)
	return err
}

// appendNumber writes a number as its sign, its significant digits and a power
// of ten.
func appendNumber(buf, number []byte) []byte {
	mantissa, power := number, int64(0)
	if i := bytes.IndexAny(number, "eE"); i >= 0 {
		var err error
		if power, err = strconv.ParseInt(string(number[i+1:]), 10, 32); err != nil {
			return appendText(buf, 'e', number)
		}
		mantissa = number[:i]
	}
	mantissa, negative := bytes.CutPrefix(mantissa, []byte("-"))
	whole, fraction, _ := bytes.Cut(mantissa, []byte("."))

	var scratch [32]byte
	digits := bytes.TrimLeft(append(append(scratch[:0], whole...), fraction...), "0")
	significant := bytes.TrimRight(digits, "0")
	if len(significant) == 0 {
		return append(buf, '0')
	}
	sign := byte('+')
	if negative {
		sign = '-'
	}
	power += int64(len(digits) - len(significant) - len(fraction))
	return append(strconv.AppendInt(appendText(buf, sign, significant), power, 10), ';')
}
