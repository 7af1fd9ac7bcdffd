package config

import (
	"errors"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

const (
	maxNesting   = 64
	maxKeyLength = 1024
	maxKeys      = 20000
)

var startOfFile = origin{position: position{1, 1}}

// parseDocument returns the one YAML document in a file, or reports why it cannot
// and returns nil. The error for an empty file names needs as what is missing.
func parseDocument(data []byte, needs string, r *report) *node {
	if len(data) > maxFileSize {
		r.add(startOfFile, "%v", errTooLarge)
		return nil
	}
	text, ok := yamlText(data, r)
	if !ok {
		return nil
	}
	// Without a last newline the lexer can lose the last token.
	text = strings.TrimSuffix(untabJSON(text), "\n") + "\n"
	tokens := lexer.Tokenize(text)
	if !checkTokens(tokens, r) {
		return nil
	}
	parsed, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		reportSyntax(err, text, r)
		return nil
	}
	for _, doc := range parsed.Docs {
		if doc.Body != nil && doc.Body.Type() != ast.DirectiveType {
			return buildTree(doc.Body, r)
		}
	}
	r.add(startOfFile, "the file is empty; it needs %s", needs)
	return nil
}

var indentation = regexp.MustCompile(`(?m)^[ \t]+`)

// untabJSON turns the tabs that lay out a JSON file, or a YAML file that is one { }
// mapping, into spaces. YAML allows those tabs, but the parser refuses some of them.
func untabJSON(text string) string {
	untab := func(s string) string { return strings.ReplaceAll(s, "\t", " ") }
	switch {
	case !strings.HasPrefix(strings.TrimSpace(text), "{"):
		return text
	case jsontext.Value(text).IsValid():
		return untab(text) // its strings hold no raw tab
	default:
		return indentation.ReplaceAllStringFunc(text, untab)
	}
}

// checkTokens refuses three things before parsing: a second document, input on which the
// parser would take quadratic time and memory, and tags, because the parser can silently
// drop a tagged value and its key.
func checkTokens(tokens token.Tokens, r *report) bool {
	var brackets, dashes, keys, directiveLine int
	var begun, ended bool
	for _, t := range tokens {
		switch t.Type {
		case token.CommentType:
			continue
		case token.DocumentHeaderType, token.DocumentEndType:
			ended = begun
			continue
		case token.DirectiveType:
			directiveLine = t.Position.Line
		case token.SequenceStartType, token.MappingStartType:
			brackets++
		case token.SequenceEndType, token.MappingEndType:
			brackets--
		case token.SequenceEntryType, token.MappingKeyType:
			dashes++
		case token.MappingValueType:
			keys++
		}
		if t.Prev == nil || t.Prev.Position.Line != t.Position.Line {
			dashes = 0
		}
		begun = begun || t.Position.Line != directiveLine
		at := origin{position: positionOf(t)}
		switch {
		case ended:
			r.add(at, "a second YAML document starts here; the config is one document, so remove the --- above")
		case t.Type == token.TagType && (t.Value != "!!str" || t.Next == nil):
			r.add(at, "YAML tags are not read; quote a value that starts with !")
		case keys > maxKeys:
			r.add(at, "the file has more than %d keys", maxKeys)
		case brackets+dashes > maxNesting:
			r.add(at, "nested more than %d deep", maxNesting)
		case len(t.Value) > maxKeyLength && t.NextType() == token.MappingValueType:
			r.add(at, "a key is longer than %d bytes", maxKeyLength)
		default:
			continue
		}
		return false
	}
	return true
}

func positionOf(t *token.Token) position {
	return position{max(t.Position.Line, 1), max(t.Position.Column, 1)}
}

var (
	// excerpt is the part of a parser's message that quotes the file.
	excerpt     = regexp.MustCompile(`(?s)(: | ?").*|'[^,:{}\[\]]+' ?`)
	tabIndent   = regexp.MustCompile(`^ *\t`)
	bareSign    = regexp.MustCompile(`[:\[-] *[*-] *(\]|#|$)`)
	bareInFlow  = regexp.MustCompile(`(^|\s)[\[{][^"']*\$\{`)
	bareInMatch = regexp.MustCompile(`[{,]\s*match: [^"',}]*\{`)
)

// reportSyntax reports the parser's error. It removes whatever the error quotes from
// the file, since that may be a secret.
func reportSyntax(err error, text string, r *report) {
	syntax, ok := errors.AsType[yaml.Error](err)
	if !ok || syntax.GetToken() == nil {
		r.add(startOfFile, "not valid YAML")
		return
	}
	at := origin{position: positionOf(syntax.GetToken())}
	lines := strings.Split(text, "\n")
	reason := excerpt.ReplaceAllString(syntax.GetMessage(), "")
	if strings.HasPrefix(reason, "is ") { // the excerpt was the subject, as in '@' is a reserved character
		reason = "this " + reason
	}
	if advice := syntaxAdvice(lines[min(at.line, len(lines))-1], reason); advice != "" {
		reason += "; " + advice
	}
	r.add(at, "not valid YAML: %s", reason)
}

// syntaxAdvice says how to mend a line that the parser refused for a reason, if the
// line shows a common mistake.
func syntaxAdvice(line, reason string) string {
	switch {
	case tabIndent.MatchString(line):
		return "the line is indented with a tab; use spaces"
	case strings.Contains(line, "\u00A0"):
		return "the line has a no-break space; use plain spaces"
	case strings.HasPrefix(line, "```"):
		return "remove the Markdown fence lines (```)"
	case strings.HasPrefix(strings.TrimSpace(line), "//"):
		return "a comment starts with #, not //"
	case strings.Contains(reason, "reserved character"):
		return "quote a value that starts with @ or `"
	case strings.Contains(line, "\t"):
		return "the line has a tab; use spaces"
	case bareSign.MatchString(line):
		return `write - or * in quotes, as "-" or "*"`
	case bareInFlow.MatchString(line):
		return `inside { } or [ ], a value with ${} needs quotes, as in {key: "${NAME}"}`
	case bareInMatch.MatchString(line):
		return `inside { }, a match with {name} needs quotes, as in {match: "GET /orders/{id}"}`
	case strings.Contains(reason, "escape"):
		return "put a value with backslashes in single quotes"
	case strings.Contains(reason, "in this context"):
		return "check the indentation, and quote a value that holds a colon"
	default:
		return ""
	}
}
