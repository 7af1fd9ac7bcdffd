package expr

import (
	"strconv"
	"strings"
	"unicode"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

// object is a map in which a name that is present only in another case is an
// error. Some upstreams would read that field and some would not, so neither
// "present" nor "absent" is safe to judge by.
type object struct {
	traits.Mapper
	fields map[ref.Val]ref.Val
	// folded finds, by their folded form, the names that differ from it.
	folded map[string]types.String
	// exactCase makes another case another name.
	exactCase bool
	// anyCase makes another case the same name.
	anyCase bool
	// unclear says, by folded name, why upstreams would differ on a field's value.
	unclear map[string]string
}

func newObject() *object {
	return (&object{fields: map[ref.Val]ref.Val{}}).rebuilt()
}

// rebuilt must follow changes to the fields: the Mapper knows their number.
func (o *object) rebuilt() *object {
	o.Mapper = types.NewRefValMap(types.DefaultTypeAdapter, o.fields)
	return o
}

// add reports whether the name is new, and leaves the object as it is if not.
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

// byFolded returns the name that has a folded form.
func (o *object) byFolded(folded string) (types.String, bool) {
	if _, ok := o.fields[types.String(folded)]; ok {
		return types.String(folded), true
	}
	name, ok := o.folded[folded]
	return name, ok
}

// doubt makes it an error to ask for a name.
func (o *object) doubt(name, why string) {
	if o.unclear == nil {
		o.unclear = map[string]string{}
	}
	o.unclear[fold(name)] = why
}

// held returns what a map holds under one of its own names, in doubt or not.
func held(m traits.Mapper, name ref.Val) ref.Val {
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
	if o.unclear != nil {
		if why, ok := o.unclear[fold(string(name))]; ok {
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

// fold gives one form to the names that any upstream takes for equal, such as K,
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
