package config

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/toolgw/toolgw/internal/config/secret"
)

func TestStandInKeepsOnlyKeysThatExistAndHoldNoSecret(t *testing.T) {
	t.Parallel()
	for parent, names := range keptKeys {
		keys := keysOf(parent)
		for name := range strings.FieldsSeq(names) {
			i := slices.IndexFunc(keys, func(k key) bool { return k.name == name })
			if i < 0 {
				t.Errorf("%s has no key %s", parent, name)
				continue
			}
			held := keys[i].typ
			if shape := shapeOf(held); shape == listShape || shape == namedShape {
				held = valueType(held.Elem())
			}
			if held == reflect.TypeFor[secret.Text]() {
				t.Errorf("%s of %s is a secret", name, parent)
			}
		}
	}
}
