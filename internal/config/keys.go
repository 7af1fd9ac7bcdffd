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

// key describes one key of the file, as a field of a struct in file*.go declares it.
type key struct {
	name  string
	index []int
	tag   reflect.StructTag
	typ   reflect.Type // of its value
}

var keyCache sync.Map // reflect.Type to []key

// keysOf returns the keys of a struct in file*.go, and nil for any other type.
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

// walkKeys visits every key at or below t. It passes the path of the key's parent, such as
// auth.jwt[] or upstreams.NAME.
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

// validPlaces maps each key to the places where it is allowed, such as "under auth".
var validPlaces = sync.OnceValue(func() map[string][]string {
	places := map[string][]string{}
	walkKeys(reflect.TypeFor[file](), "", func(parent string, k key) {
		place := "under " + parent
		if parent == "" {
			place = "at the top level"
		}
		places[k.name] = append(places[k.name], place)
	})
	return places
})

// unknown reports that the entry e of the mapping n is not one of the allowed keys, and
// suggests what was meant.
func (d *decoder) unknown(e entry, n *node, parent origin, keys []key) {
	at := origin{position: e.position, path: parent.path, set: true}
	shown, names := shownKey(e.key), namesOf(keys)
	meant := nearest(e.key, names)
	var hint string
	switch elsewhere := validPlaces()[e.key]; {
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
			shown = elided // it may be the second half of an unquoted secret that holds a comma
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

// shownKey returns a key as an error may show it. It cuts the key at the first odd
// character, because in {key:SECRET} the missing space makes the secret part of the key.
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
