package protocol

import (
	"math/big"
	"regexp"

	"github.com/go-json-experiment/json/jsontext"
)

// unusualNumber matches a number with a fraction or an exponent, unless it is so long or so large
// that writing it out would take time.
var unusualNumber = regexp.MustCompile(`^-?\d{1,64}(\.\d{1,64}|(\.\d{1,64})?[eE][-+]?\d{1,2})$`)

// IDKey returns the text by which a request's id or a progress token is compared. Nothing is
// rounded, so 9007199254740993 is not 9007199254740992, and the string "1" is not the number 1.
// Other spellings of the very same value, such as 1.0 for 1 or "\u0061" for "a", get the same
// key, because a peer may encode an id anew when it answers.
func IDKey(id jsontext.Value) string {
	if id.Kind() == '"' {
		text, err := jsontext.AppendUnquote([]byte(`"`), id)
		if err != nil { // broken Unicode would all become U+FFFD
			return "'" + string(id)
		}
		return string(text)
	}
	if unusualNumber.Match(id) {
		exact, _ := new(big.Rat).SetString(string(id)) // it accepts all that the pattern does
		return exact.RatString()
	}
	return string(id)
}
