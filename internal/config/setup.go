package config

import (
	"crypto/sha256"
	"fmt"
	"io"
	"reflect"
	"slices"

	"github.com/toolgw/toolgw/internal/config/secret"
)

// setup is a digest of the keys of an upstream or a tool that a call is bound to once it has been
// read, such as the URL, the credentials and the limits.
type setup [sha256.Size]byte

// outsideSetup lists the keys whose change does not stop a call that is waiting. Every other key
// counts, so a key that is added later is safe without a thought.
var outsideSetup = []string{
	// The call is judged by these again.
	"allow", "approval", "concurrency", "mode", "schema", "tools", "unlisted",
	// These only say how long to wait, and when to give up.
	"breaker", "hold", "processes", "timeout",
}

// markSetups sets the setup of an upstream and of its listed tools.
func markSetups(u *Upstream, f fileUpstream, loop field[fileLoop]) {
	u.setup = setupOf(reflect.ValueOf(&f).Elem(), reflect.ValueOf(&loop.value).Elem())
	if u.TLS != nil && len(u.TLS.Certificates) > 0 { // the keys hold only the path of a client certificate
		u.setup = sha256.Sum256(slices.Concat(u.setup[:], slices.Concat(u.TLS.Certificates[0].Certificate...)))
	}
	for _, entry := range f.Tools.value {
		if t := u.Listed(entry.name); t != nil {
			t.setup = setupOf(reflect.ValueOf(&entry.value).Elem(), reflect.ValueOf(&entry.value.Approval.value.Watch.value).Elem())
		}
	}
}

// setupOf digests the keys of entry that are not outsideSetup, and all of extra.
func setupOf(entry, extra reflect.Value) setup {
	h := sha256.New()
	writeKeys(h, entry, outsideSetup)
	writeKeys(h, extra, nil)
	return setup(h.Sum(nil))
}

// writeKeys writes a value of the file without its origins, and with its secrets revealed. It leaves
// out the keys in skip, at the top level only.
func writeKeys(w io.Writer, v reflect.Value, skip []string) {
	writeField := func(name string, field reflect.Value) {
		if at, pointer := slotOf(field).parts(); at.set {
			_, _ = fmt.Fprintf(w, "%q%q{", name, at.name) // a hash takes every write
			writeKeys(w, reflect.ValueOf(pointer).Elem(), nil)
			_, _ = io.WriteString(w, "}")
		}
	}
	switch shapeOf(v.Type()) {
	case structShape:
		for _, k := range keysOf(v.Type()) {
			if !slices.Contains(skip, k.name) {
				writeField(k.name, v.FieldByIndex(k.index))
			}
		}
	case namedShape, listShape:
		for _, item := range v.Seq2() {
			writeField("", item)
		}
	case scalarShape:
		value := v.Interface()
		if text, ok := value.(secret.Text); ok {
			value = text.Reveal()
		}
		_, _ = fmt.Fprintf(w, "%q", fmt.Sprint(value))
	}
}
