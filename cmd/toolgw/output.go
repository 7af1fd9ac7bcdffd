package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/toolgw/toolgw/internal/httpio"
)

// maxCell is how many characters a cell of a table may have.
const maxCell = 60

// printable escapes whatever could move the cursor, restyle the terminal or
// reorder the line. It writes them as \uXXXX, so valid JSON stays valid.
func printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}

func printableLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = printable(strings.ReplaceAll(line, "\t", "  "))
	}
	return strings.Join(lines, "\n")
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}

// copyPrintable copies text and escapes it as printable does. Use it only for a terminal, because
// signed lines no longer verify afterwards.
func copyPrintable(to io.Writer, from io.Reader) error {
	for lines := bufio.NewReader(from); ; {
		line, readErr := lines.ReadString('\n')
		if _, err := io.WriteString(to, printableLines(line)); err != nil || errors.Is(readErr, io.EOF) {
			return err
		}
		if readErr != nil {
			return readErr
		}
	}
}

// say prints one line, escaped by printable.
func say(cmd *cobra.Command, format string, args ...any) error {
	_, err := fmt.Fprintln(cmd.OutOrStdout(), printable(fmt.Sprintf(format, args...)))
	return err
}

func printJSON[T any](cmd *cobra.Command, value T) error {
	encoded, err := json.Marshal(value, httpio.Lenient)
	if err != nil {
		return err
	}
	return say(cmd, "%s", encoded)
}

// report prints the result of a command: the value with --json, else a sentence.
func report[T any](cmd *cobra.Command, o *operatorFlags, value T, sentence string) error {
	if o.json {
		return printJSON(cmd, value)
	}
	return say(cmd, "%s", sentence)
}

// printList prints items as JSON lines, or as a table under the given headings.
func printList[T any](cmd *cobra.Command, o *operatorFlags, items iter.Seq2[T, error], headings string, row func(T) []string) error {
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	if !o.json {
		_, _ = fmt.Fprintln(table, strings.ReplaceAll(headings, " ", "\t")) // Flush reports errors
	}
	for item, err := range items {
		if err == nil && o.json {
			err = printJSON(cmd, item)
		}
		if err != nil {
			return err
		}
		if !o.json {
			cells := row(item)
			for i := range cells {
				cells[i] = cell(cells[i])
			}
			_, _ = fmt.Fprintln(table, strings.Join(cells, "\t"))
		}
	}
	return table.Flush()
}

// callName names a call in a table. It adds the path, which shows what the call acts on, unless
// that would only repeat the tool's name, as on MCP.
func callName(tool, method, path string) string {
	if tool != "" && (method == "tools/call" || path == "/"+tool) {
		return tool
	}
	return cmp.Or(tool, method) + " " + path
}

func cell(text string) string {
	if runes := []rune(text); len(runes) > maxCell {
		text = string(runes[:maxCell-1]) + "…"
	}
	return cmp.Or(printable(text), "-")
}

// printFields prints one value as a JSON line, or else a line for each of its
// fields that is not empty.
func printFields[T any](cmd *cobra.Command, o *operatorFlags, value T) error {
	if o.json {
		return printJSON(cmd, value)
	}
	encoded, err := json.Marshal(value, httpio.Lenient)
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	decoder := jsontext.NewDecoder(strings.NewReader(string(encoded)), httpio.Lenient)
	_, _ = decoder.ReadToken() // it was encoded just now
	for decoder.PeekKind() == '"' {
		token, _ := decoder.ReadToken()
		name := token.String()
		field, _ := decoder.ReadValue()
		text := []byte(field)
		if field.Kind() == '"' {
			text, _ = jsontext.AppendUnquote(nil, field)
		}
		if s := string(text); s != "" && s != "null" && s != "[]" {
			_, _ = fmt.Fprintf(table, "%s\t%s\n", name, printable(s))
		}
	}
	return table.Flush()
}

func clock(t time.Time) string { return t.Local().Format(time.DateTime) }

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
