package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/config/textfile"
)

const maxFilled = 8 << 20

var (
	variable = regexp.MustCompile(`(?s)^([A-Za-z_][A-Za-z0-9_]*)(:-(.*))?$`)

	errReference = errors.New("has a ${ that is not ${NAME}, ${NAME:-default} or ${file:PATH}; write $${ to mean the text ${")
)

// filler replaces ${NAME}, ${NAME:-default} and ${file:PATH}.
type filler struct {
	folder folder
	total  int // bytes filled in so far
}

// replacement is one ${} reference and the value that replaced it.
type replacement struct {
	name   string // of the variable, or of the file without its folder and extension
	value  string
	offset int // of the value in the text that was filled
}

// fill returns the text with its references replaced, and the list of replacements.
// References inside a replacement are left as they are.
func (f *filler) fill(text string) (string, []replacement, error) {
	var out strings.Builder
	var replacements []replacement
	for {
		before, after, found := strings.Cut(text, "${")
		out.WriteString(before)
		if !found {
			return out.String(), replacements, nil
		}
		if strings.HasSuffix(before, "$") {
			out.WriteByte('{')
			text = after
			continue
		}
		reference, rest, closed := strings.Cut(after, "}")
		if !closed || strings.Contains(reference, "${") {
			return "", nil, errReference
		}
		value, err := f.lookUp(reference)
		if err != nil {
			return "", nil, err
		}
		f.total += len(value)
		replacements, text = append(replacements, replacement{nameIn(reference), value, out.Len()}), rest
		out.WriteString(value)
	}
}

// nameIn returns TOKEN for ${TOKEN:-x}, and token for ${file:/run/token.txt}.
func nameIn(reference string) string {
	if path, ok := strings.CutPrefix(reference, "file:"); ok {
		return strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
	}
	name, _, _ := strings.Cut(reference, ":")
	return name
}

func (f *filler) lookUp(reference string) (string, error) {
	if f.total > maxFilled {
		return "", errors.New("the ${} references add up to more than 8 MiB")
	}
	if path, ok := strings.CutPrefix(reference, "file:"); ok {
		path = f.folder.path(path)
		data, err := f.folder.sources.read(path)
		if err != nil {
			return "", fmt.Errorf("cannot read %s: %w", path, err)
		}
		// The file may be a key of raw bytes, so it need not be text, and the line ends inside it stay.
		return strings.TrimRight(string(textfile.WithoutBOM(data)), "\r\n"), nil
	}
	m := variable.FindStringSubmatch(reference)
	if m == nil {
		return "", errReference
	}
	value, set := os.LookupEnv(m[1])
	f.folder.variables[m[1]] = secret.New(value)
	switch {
	case value == "" && m[2] != "":
		return m[3], nil
	case !set:
		return "", fmt.Errorf("the environment variable %s is not set", m[1])
	default:
		return value, nil
	}
}
