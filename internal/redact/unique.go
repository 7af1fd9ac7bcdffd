package redact

import (
	"bytes"
	"strconv"
)

// A nameSet holds the names written to one object: few of them as spans of the
// output, from base on in tree.names, and the rest in a map.
type nameSet struct {
	base  int
	many  map[string]bool
	twins int
}

// name writes a name, numbered if the object has it already. Masking and
// shortening make duplicates even where the input has none.
func (w *writer) name(set *nameSet, name string) {
	w.comma()
	start := len(w.out)
	for w.quote(name); !w.claim(set, start); {
		set.twins++
		w.out = w.out[:start]
		w.quote(name + "#" + strconv.Itoa(set.twins+1))
	}
	w.out = append(w.out, ':')
}

// claim adds the name that the output ends with, unless set holds it.
func (w *writer) claim(set *nameSet, start int) bool {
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
