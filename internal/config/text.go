package config

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"unicode/utf8"

	"github.com/toolgw/toolgw/internal/config/textfile"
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

// yamlText returns the text of a YAML file with Unix line ends. If the file is not
// text, it reports why and returns false.
func yamlText(data []byte, r *report) (string, bool) {
	decoded, err := textfile.Decode(data)
	if notText, ok := errors.AsType[*textfile.Error](err); ok {
		r.add(origin{position: position{notText.Line, notText.Column}}, "%s", notText.Reason)
		return "", false
	}
	if err != nil {
		r.add(startOfFile, "%v", err)
		return "", false
	}
	text := string(textfile.UnixLineEnds(decoded))
	return text, checkText(text, r)
}

// checkText refuses characters that the YAML parser accepts but that nobody means:
// control characters, U+FFFD from an earlier failed conversion, and no-break spaces
// that look like indentation.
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
