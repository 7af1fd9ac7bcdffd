package config

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/agnivade/levenshtein"
)

// key is one key of a file-shaped struct.
type key struct {
	name  string
	index []int
	tag   reflect.StructTag
	typ   reflect.Type // of its value
}

var keyCache sync.Map // reflect.Type to []key

// keysOf returns nothing for a type that is not a file-shaped struct.
func keysOf(t reflect.Type) []key {
	if shapeOf(t) != structShape {
		return nil
	}
	if cached, ok := keyCache.Load(t); ok {
		return cached.([]key)
	}
	var keys []key
	for _, f := range reflect.VisibleFields(t) {
		if name := f.Tag.Get("yaml"); name != "" {
			keys = append(keys, key{name, f.Index, f.Tag, valueType(f.Type)})
		}
	}
	keyCache.Store(t, keys)
	return keys
}

// valueType returns T for a field[T].
func valueType(fieldType reflect.Type) reflect.Type {
	f, _ := fieldType.FieldByName("value")
	return f.Type
}

func namesOf(keys []key) []string {
	names := make([]string, len(keys))
	for i, k := range keys {
		names[i] = k.name
	}
	return names
}

// walkKeys visits every key at or below t, with a parent such as auth.jwt[] or
// upstreams.NAME.
func walkKeys(t reflect.Type, parent string, visit func(parent string, k key)) {
	switch shapeOf(t) {
	case namedShape:
		walkKeys(valueType(t.Elem()), parent+".NAME", visit)
	case listShape:
		walkKeys(valueType(t.Elem()), parent+"[]", visit)
	case structShape:
		for _, k := range keysOf(t) {
			visit(parent, k)
			walkKeys(k.typ, joinPath(parent, k.name), visit)
		}
	case scalarShape:
	}
}

// homes says, for each key, where it may stand.
var homes = sync.OnceValue(func() map[string][]string {
	homes := map[string][]string{}
	walkKeys(reflect.TypeFor[file](), "", func(parent string, k key) {
		home := "under " + parent
		if parent == "" {
			home = "at the top level"
		}
		homes[k.name] = append(homes[k.name], home)
	})
	return homes
})

// unknown reports an entry of the mapping n that is none of its keys.
func (d *decoder) unknown(e entry, n *node, parent origin, keys []key) {
	at := origin{position: e.position, path: parent.path, set: true}
	shown, names := shownKey(e.key), namesOf(keys)
	meant := nearest(e.key, names)
	var hint string
	switch elsewhere := homes()[e.key]; {
	case elsewhere != nil && meant != "":
		hint = fmt.Sprintf("did you mean %q? As written it belongs %s", meant, strings.Join(elsewhere, " or "))
	case elsewhere != nil:
		hint = "it belongs " + strings.Join(elsewhere, " or ")
	case meant != "":
		hint = fmt.Sprintf("did you mean %q?", meant)
	case strings.Contains(e.key, ":"):
		hint = "put a space after the colon"
	default:
		hint = "the keys here are " + strings.Join(names, ", ")
		if e.value.kind == nullKind {
			shown = elided // perhaps the rest of a secret that a comma cut in two
		}
	}
	d.report.add(at, "unknown key %q; %s", shown, hint)
	if _, present := n.find(meant); meant != "" && !present {
		d.report.failed[joinPath(parent.path, meant)] = true
	}
}

var separators = strings.NewReplacer("_", "", "-", "")

// nearest returns the candidate that word is a likely misspelling of, if any.
func nearest(word string, candidates []string) string {
	fold := func(s string) string { return separators.Replace(strings.ToLower(s)) }
	distance := func(c string) int { return levenshtein.ComputeDistance(fold(word), fold(c)) }
	if len(word) > maxShownKey {
		return ""
	}
	best := slices.MinFunc(candidates, func(a, b string) int { return distance(a) - distance(b) })
	if distance(best) > max(2, len(word)/3) || distance(best) >= len(word) {
		return ""
	}
	return best
}

const (
	elided      = "..."
	maxShownKey = 64
)

var keyStart = regexp.MustCompile(`^[\pL\pN_.@/-]*`)

// shownKey cuts a key where it stops looking like one, because in {key:SECRET}
// YAML takes the value for a part of it.
func shownKey(key string) string {
	start := keyStart.FindString(key)
	switch {
	case len(start) > maxShownKey:
		return elided
	case start != key:
		return start + elided
	default:
		return key
	}
}
