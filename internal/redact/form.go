package redact

import (
	"io"
	"mime/multipart"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgw/toolgw/internal/httpio/boundary"
)

// maxFields bounds the values read from a query or form, and the parts of a
// multipart body.
const maxFields = 4096

// A field is a header, query parameter or form field with all its values.
type field struct {
	name   string
	values []string
	hidden bool
}

// splitForm groups the values of a query or form by name, in order of
// appearance. Unlike url.ParseQuery it drops no malformed field.
func splitForm(s string, most int) []field {
	var fields []field
	index := map[string]int{}
	for count := 0; s != ""; count++ {
		if count == most {
			return append(fields, field{name: moreName, values: []string{"[" + strconv.Itoa(len(s)) + " more bytes]"}})
		}
		var pair string
		if pair, s, _ = strings.Cut(s, "&"); pair == "" {
			continue
		}
		name, value, _ := strings.Cut(strings.ReplaceAll(pair, "+", " "), "=")
		name, value = unescape(name, '%'), unescape(value, '%')
		i, ok := index[name]
		if !ok {
			i, index[name] = len(fields), len(fields)
			fields = append(fields, field{name: name})
		}
		fields[i].values = append(fields[i].values, value)
	}
	return fields
}

func queryFields(raw string, names []string, most int) []field {
	fields := splitForm(raw, most)
	for i, f := range fields {
		base, _, _ := strings.Cut(f.name, "[")
		fields[i].hidden = listed(names, f.name) || listed(names, base) ||
			slices.ContainsFunc(f.values, classifyParameter(f.name).hides)
	}
	return fields
}

// looksLikeForm reports whether s really is a form. By default curl sends any body with a
// form's content type.
func looksLikeForm(s string) bool {
	name, _, ok := strings.Cut(s, "=")
	return ok && !strings.ContainsAny(name, " \n<{\":") && !strings.Contains(strings.TrimSpace(s), "\n")
}

func (t *tree) addForm(s string) {
	fields := splitForm(s, t.fields)
	t.partial = t.partial || strings.Count(s, "&") >= t.fields
	for i, f := range fields {
		fields[i].hidden = f.name == "code" && slices.ContainsFunc(f.values, looksRandom) // OAuth
	}
	t.addFields(fields)
	// The body may have been cut off in its last value. Grouping repeated names changed the
	// order, so find that value by its text.
	last := s[strings.LastIndexByte(s, '&')+1:]
	_, last, _ = strings.Cut(last, "=")
	last = unescape(strings.ReplaceAll(last, "+", " "), '%')
	for i := range t.nodes {
		t.nodes[i].open = t.nodes[i].text == last
	}
}

func (t *tree) addFields(fields []field) {
	root := t.add(node{kind: objectKind})
	for _, f := range fields {
		if len(f.values) == 1 {
			t.add(node{name: f.name, text: f.values[0], hidden: f.hidden, flat: true})
			continue
		}
		i := t.add(node{name: f.name, kind: arrayKind, hidden: f.hidden, flat: true})
		for _, v := range f.values {
			t.add(node{text: v})
		}
		t.close(i)
	}
	t.close(root)
}

// addMultipart adds the parts as an object, if there is at least one.
func (t *tree) addMultipart(contentType, s string) bool {
	parts := multipart.NewReader(strings.NewReader(s), boundary.Of(contentType))
	root := t.add(node{kind: objectKind})
	for count := 0; ; count++ {
		part, err := parts.NextPart()
		if err != nil || count == t.fields {
			t.nodes[root].cut = err != io.EOF // a wrapped EOF means a body that is cut off
			t.partial = t.partial || err == nil
			break
		}
		t.addPart(part)
	}
	if len(t.nodes) == root+1 {
		t.truncate(root)
		return false
	}
	t.close(root)
	return true
}

func (t *tree) addPart(part *multipart.Part) {
	var content strings.Builder
	var buf [512]byte
	_, err := io.CopyBuffer(&content, part, buf[:])
	name, text := part.FormName(), content.String()
	if part.FileName() == "" && !isBinary(text) {
		t.add(node{name: name, text: text, cut: err != nil, flat: true, opaque: name == ""})
		return
	}
	i := t.add(node{name: name, kind: objectKind, cut: err != nil, flat: true})
	t.add(node{name: "name", text: part.FileName()})
	t.add(node{name: "type", text: part.Header.Get("Content-Type")})
	t.add(node{name: "size", kind: numberKind, text: strconv.Itoa(len(text))})
	switch {
	case t.files && isBinary(text):
		t.add(node{name: "content", kind: noteKind, text: t.binaryNote(text)})
	case t.files:
		t.add(node{name: "content", text: text, cut: err != nil})
	}
	t.close(i)
}
