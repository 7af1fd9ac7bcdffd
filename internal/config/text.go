package config

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileSize = 1 << 20

var errTooLarge = errors.New("the file is larger than 1 MiB")

// readFile reads the config or a file that it names. Its error leaves out the path.
func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, withoutPath(err)
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if len(data) > maxFileSize {
		return nil, errTooLarge
	}
	return data, withoutPath(err)
}

func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// withoutBOM turns text that has a byte order mark into UTF-8 that has none, and
// leaves all other bytes as they are.
func withoutBOM(data []byte) []byte {
	out, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return data
	}
	return out
}

var newlines = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// toUTF8 returns text in UTF-8 with Unix line ends. UTF-16 without a byte order
// mark is told by its first character, which in YAML is ASCII.
func toUTF8(data []byte) string {
	switch {
	case len(data) < 2:
	case data[0] != 0 && data[1] == 0:
		data = append([]byte{0xFF, 0xFE}, data...)
	case data[0] == 0 && data[1] != 0:
		data = append([]byte{0xFE, 0xFF}, data...)
	}
	return newlines.Replace(string(bytes.TrimPrefix(withoutBOM(data), []byte("\uFEFF"))))
}

// checkText refuses what is not text, and spaces that only look like indentation.
func checkText(text string, r *report) bool {
	at, indenting := position{1, 1}, true
	for _, c := range text {
		switch {
		case c == utf8.RuneError, c < ' ' && c != '\n' && c != '\t':
			r.add(origin{position: at}, "this character is not text; save the file as UTF-8")
			return false
		case c == '\u00A0' && indenting:
			r.add(origin{position: at}, "the line is indented with a no-break space; use plain spaces")
			return false
		case c == '\n':
			at, indenting = position{at.line + 1, 1}, true
		default:
			at.column++
			indenting = indenting && c == ' '
		}
	}
	return true
}
