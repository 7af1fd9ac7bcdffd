package httpio

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Lenient allows duplicate names and invalid UTF-8, as most other JSON parsers do.
var Lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// ErrTooDeep is wrapped by CheckJSON's error for nesting beyond the limit.
var ErrTooDeep = errors.New("its JSON is nested too deep")

// CheckJSON fails unless text is one JSON value, nested at most maxDepth deep. The error gives
// the fault's position, and quotes none of the text, which may hold a secret.
func CheckJSON(text []byte, maxDepth int) error {
	// With so few brackets it cannot be too deep. Reading it token by token is then needed only to
	// say where a mistake is.
	if bytes.Count(text, []byte("{"))+bytes.Count(text, []byte("[")) <= maxDepth && jsontext.Value(text).IsValid(Lenient) {
		return nil
	}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(text), Lenient)
	for {
		_, err := decoder.ReadToken()
		if decoder.StackDepth() > maxDepth {
			return fmt.Errorf("%w: more than %d levels", ErrTooDeep, maxDepth)
		}
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			return fmt.Errorf("its body is not valid JSON at byte %d", syntax.ByteOffset)
		}
		if err != nil {
			return errors.New("its body is not valid JSON: it ends too soon")
		}
		if decoder.StackDepth() > 0 {
			continue
		}
		if end := decoder.InputOffset(); len(bytes.Trim(text[end:], " \t\r\n")) > 0 {
			return fmt.Errorf("its body is not valid JSON: more follows the value that ends at byte %d", end)
		}
		return nil
	}
}
