package expr

import (
	"strconv"
	"strings"
	"unicode"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

// object is a CEL map in which it is an error to ask for amount when only Amount is
// present. Some upstreams would read that field and some would not, so a rule can safely
// treat it neither as present nor as absent.
type object struct {
	traits.Mapper
	fields map[ref.Val]ref.Val
	// folded maps a folded name to the name in fields, where the two differ.
	folded map[string]types.String
	// exactCase treats names that differ in case as unrelated, as a plain map does.
	exactCase bool
	// anyCase treats names that differ in case as the same, as for headers.
	anyCase bool
	// ambiguous maps a folded name to the reason why upstreams would disagree on that
	// field's value.
	ambiguous map[string]string
}

func newObject() *object {
	return (&object{fields: map[ref.Val]ref.Val{}}).rebuilt()
}

// rebuilt returns o with a new Mapper. Call it after adding or deleting fields, because
// the Mapper caches their number.
func (o *object) rebuilt() *object {
	o.Mapper = types.NewRefValMap(types.DefaultTypeAdapter, o.fields)
	return o
}

// add adds a field and returns true, unless the object already has that name.
func (o *object) add(name string, value ref.Val) bool {
	folded := name
	if !o.exactCase {
		folded = fold(name)
	}
	if _, taken := o.byFolded(folded); taken {
		return false
	}
	o.fields[types.String(name)] = value
	if folded != name {
		if o.folded == nil {
			o.folded = map[string]types.String{}
		}
		o.folded[folded] = types.String(name)
	}
	return true
}

// byFolded returns the name in fields whose folded form is the given one.
func (o *object) byFolded(folded string) (types.String, bool) {
	if _, ok := o.fields[types.String(folded)]; ok {
		return types.String(folded), true
	}
	name, ok := o.folded[folded]
	return name, ok
}

// markAmbiguous makes it an error to read a field. why completes the error message.
func (o *object) markAmbiguous(name, why string) {
	if o.ambiguous == nil {
		o.ambiguous = map[string]string{}
	}
	o.ambiguous[fold(name)] = why
}

// rawField returns the value under one of a map's own names, even if it is marked as
// ambiguous.
func rawField(m traits.Mapper, name ref.Val) ref.Val {
	if o, ok := m.(*object); ok {
		return o.fields[name]
	}
	return m.Get(name)
}

func (o *object) Find(key ref.Val) (ref.Val, bool) {
	name, ok := key.(types.String)
	if !ok {
		return nil, false
	}
	if o.ambiguous != nil {
		if why, ok := o.ambiguous[fold(string(name))]; ok {
			return types.NewErr("%s %s", quote(string(name)), why), true
		}
	}
	if value, ok := o.fields[key]; ok {
		return value, true
	}
	other, ok := o.byFolded(fold(string(name)))
	switch {
	case !ok, o.exactCase:
		return nil, false
	case o.anyCase:
		return o.fields[other], true
	default:
		return types.NewErr("%s must be spelled %s", quote(string(other)), quote(string(name))), true
	}
}

func (o *object) Get(key ref.Val) ref.Val {
	if value, ok := o.Find(key); ok {
		return value
	}
	return types.NewErr("no such key: %v", key)
}

func (o *object) Contains(key ref.Val) ref.Val {
	value, ok := o.Find(key)
	if ok && types.IsError(value) {
		return value
	}
	return types.Bool(ok)
}

// fold returns the same text for all names that some upstream treats as equal, such as K,
// k and the Kelvin sign.
func fold(name string) string {
	for i := range len(name) {
		if c := name[i]; c > unicode.MaxASCII || 'A' <= c && c <= 'Z' {
			return strings.Map(foldRune, name)
		}
	}
	return name
}

func foldRune(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }

func quote(name string) string { return strconv.Quote(name[:min(len(name), 64)]) }
