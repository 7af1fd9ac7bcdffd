package scaffold

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/toolgw/toolgw/internal/config/textfile"
)

const maxInput = 128 << 20

// read parses a JSON or YAML file. Broken YAML is an error. For broken JSON it returns
// what comes before the mistake, and adds a note. Errors and notes give a line and a
// column but never a value, which may be a secret.
func (p *plan) read(from io.Reader) (*node, error) {
	data, err := io.ReadAll(io.LimitReader(from, maxInput+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxInput {
		return nil, fmt.Errorf("the file is larger than %d MiB", maxInput>>20)
	}
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, err
	}
	text = textfile.UnixLineEnds(text)
	content := bytes.TrimSpace(text)
	if len(content) == 0 {
		return nil, errors.New("the file is empty")
	}
	if content[0] != '{' && content[0] != '/' { // JSON from an editor may start with a comment
		return readYAML(text)
	}
	root, jsonErr := readJSON(text)
	if jsonErr == nil {
		return root, nil
	}
	if len(root.fields()) > 0 {
		p.note("%v", jsonErr)
		return root, nil
	}
	// YAML can start with a brace too, as in {paths: {}}.
	root, err = readYAML(text)
	if err != nil {
		return nil, fmt.Errorf("the file is neither JSON nor YAML\n  %w\n  %w", jsonErr, err)
	}
	return root, nil
}
