package textfile

import (
	"strings"
	"testing"
)

func TestDecodeAcceptsUnicode(t *testing.T) {
	for data, want := range map[string]string{
		"":                                 "",
		"\uFEFF":                           "",
		"a":                                "a",
		"é😀\r\n":                           "é😀\r\n",
		"\uFEFFé😀":                         "é😀",
		"the file's own \uFFFD":            "the file's own \uFFFD",
		"\uFEFF\uFFFD":                     "\uFFFD",
		"\xFF\xFE\xE9\x00\x3D\xD8\x00\xDE": "é😀",
		"\xFE\xFF\x00\xE9\xD8\x3D\xDE\x00": "é😀",
	} {
		if got, err := Decode([]byte(data)); err != nil || string(got) != want {
			t.Errorf("Decode(%q) = %q, %v; want %q", data, got, err, want)
		}
	}
}

func TestDecodeNamesWhyAFileIsNotText(t *testing.T) {
	for name, c := range map[string]struct{ data, want string }{
		"Latin-1":               {"a\r\né caf\xE9", "line 2, column 6: this byte is not UTF-8"},
		"Latin-1 after a mark":  {"\uFEFFcaf\xE9", "line 1, column 4: this byte is not UTF-8"},
		"UTF-16LE with no mark": {"a\x00b\x00", "line 1, column 2: this is a NUL byte, so the file may be UTF-16 without"},
		"UTF-16BE with no mark": {"\x00a\x00b", "line 1, column 1: this is a NUL byte"},
		"UTF-32":                {"\xFF\xFE\x00\x00a\x00\x00\x00", "this is a NUL byte"},
		"half a surrogate pair": {"\xFF\xFEa\x00\x3D\xD8b\x00", "line 1, column 2: this UTF-16 character is damaged"},
		"UTF-16 and one byte":   {"\xFF\xFEa\x00\n", "line 1, column 2: this UTF-16 character is damaged"},
		"two marks":             {"\uFEFF\uFEFFa", "two byte order marks"},
	} {
		if got, err := Decode([]byte(c.data)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %q, %v; want an error with %q", name, got, err, c.want)
		}
	}
}
