package schema

import "github.com/santhosh-tekuri/jsonschema/v6"

// Compiled returns the schema's keywords, which must not be changed.
func (s *Schema) Compiled() *jsonschema.Schema { return s.compiled }
