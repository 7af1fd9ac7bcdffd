package redact

import (
	"slices"
	"strings"
)

// A Filled is a part of a setting that came from a variable or a file.
type Filled struct{ Name, Value string }

// URLCredentials returns the credentials in a URL of the config. Those in sure are to be masked in
// answers too. Those in likely look random, but are written out in the config, as the id of a
// spreadsheet or a project may be. A host, a port, a region and a version are in neither.
func URLCredentials(address string, filled []Filled) (sure, likely []string) {
	address = strings.TrimSpace(address)
	_, rest, found := strings.Cut(address, "://")
	if !found || !urlValue.MatchString(address) {
		return nil, nil
	}
	_, below := cutAny(rest, "/?")
	path, _ := cutAny(below, "?")
	var all credentials
	all.url("", address)
	for _, part := range filled {
		if strings.Contains(part.Value, "://") {
			all.url(part.Name, address)
		} else if strings.Contains(below, part.Value) {
			sure = append(sure, filledCredentials(part)...)
		}
	}
	recognised := builtIn.Text(address)
	for _, value := range all {
		i := slices.IndexFunc(filled, func(part Filled) bool { return strings.Contains(part.Value, value) })
		switch {
		case i >= 0 && strings.Contains(path, value) && namesID(filled[i]):
		case i >= 0 && !followsCollection(path, value), !strings.Contains(recognised, value):
			sure = append(sure, value)
		default:
			likely = append(likely, value)
		}
	}
	return sure, likely
}

// filledCredentials judges a part of a URL's path or query by its variable's name.
func filledCredentials(part Filled) []string {
	// A name such as PROJECT_KEY may well stand for an ordinary word.
	if !namesCredential(part.Name) || classify(part.Name) != secretName && (weak(part.Value) || !looksGenerated(part.Value)) {
		return nil
	}
	var c credentials
	c.add(strings.Trim(part.Value, "/"))
	c.add(strings.Trim(unescape(part.Value, '%'), "/"))
	return c
}

// namesID reports whether a part's name says that it identifies something, as ACCOUNT_ID does.
func namesID(part Filled) bool {
	return !strings.Contains(part.Value, "/") && labelName.MatchString(part.Name) && isLabel(part.Name)
}

// followsCollection reports whether value stands in a path after a plural such as "spreadsheets",
// and so is more likely to be an id.
func followsCollection(path, value string) bool {
	before, _, found := strings.Cut(path, "/"+value)
	segment := before[strings.LastIndexByte(before, '/')+1:]
	return found && len(segment) > 4 && isWord(segment) && strings.HasSuffix(segment, "s") && !precedesSecret(segment)
}
