package redact

import (
	"bytes"
	"strconv"
)

// A nameSet holds the names that have been written to one object. The first 32 are kept as
// spans of the output, in tree.names from base on. Any further ones go into a map.
type nameSet struct {
	base       int
	many       map[string]bool
	duplicates int
}

// name writes the name of a field. If the object has that name already, it adds a number, as
// in "a#2". Masking and shortening can make names equal even if they differ in the input.
func (w *writer) name(set *nameSet, name string) {
	w.comma()
	start := len(w.out)
	for w.quote(name); !w.isUncut() && !w.addName(set, start); {
		set.duplicates++
		w.out = w.out[:start]
		w.quote(name + "#" + strconv.Itoa(set.duplicates+1))
	}
	w.out = append(w.out, ':')
}

// addName adds the name at w.out[start:] to set. It returns false if set has it already.
func (w *writer) addName(set *nameSet, start int) bool {
	name, few := w.out[start:], w.t.names[set.base:]
	for _, s := range few {
		if bytes.Equal(w.out[s.start:s.end], name) {
			return false
		}
	}
	if len(few) < 32 {
		w.t.names = append(w.t.names, span{start, len(w.out)})
		return true
	}
	if set.many[string(name)] {
		return false
	}
	if set.many == nil {
		set.many = map[string]bool{}
	}
	set.many[string(name)] = true
	return true
}
