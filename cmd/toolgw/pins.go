package main

import (
	"fmt"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/aymanbagabas/go-udiff"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/toolgw/toolgw/internal/mcp/pin"
	"github.com/toolgw/toolgw/internal/ops/admin"
)

func newPins() *cobra.Command {
	return group("pins", "Look at the pinned definitions of MCP tools, and accept changes", newPinsList(), newPinsShow(), newPinsAccept())
}

func newPinsList() *cobra.Command {
	var o operatorFlags
	cmd := &cobra.Command{Use: "list", Short: "List pinned tools, and say which have changed"}
	return o.bind(cmd, func(cmd *cobra.Command, client *admin.Client, _ []string) error {
		return printList(cmd, &o, admin.List[admin.Pin](cmd.Context(), client, "/v1/pins", nil), "ID STATE SINCE", func(p admin.Pin) []string {
			since := p.Pinned.Since
			if p.Changed() {
				since = p.Offered.Since
			}
			return []string{p.ID, p.State, clock(since)}
		})
	})
}

func newPinsShow() *cobra.Command {
	var o operatorFlags
	cmd := &cobra.Command{Use: "show UPSTREAM.TOOL", Short: "Show a tool's definition, and how it has changed", Args: cobra.ExactArgs(1)}
	return o.bind(cmd, func(cmd *cobra.Command, client *admin.Client, args []string) error {
		p, err := admin.Get[admin.Pin](cmd.Context(), client, "/v1/pins/show?id="+url.QueryEscape(args[0]))
		if err != nil {
			return err
		}
		if o.json {
			return printJSON(cmd, p)
		}
		text, err := explainPin(p)
		if err != nil {
			return err
		}
		_, err = fmt.Fprint(cmd.OutOrStdout(), text)
		return err
	})
}

// explainPin returns a tool's definition, or a diff if it has changed. It does not suggest a whole
// command line, because the MCP server chose the tool's name, and an operator who pasted it into a
// shell could run the server's code.
func explainPin(p admin.Pin) (string, error) {
	pinned := readable(p.Pinned)
	if !p.Changed() {
		return fmt.Sprintf("%s is as it was pinned at %s.\n\n%s", escapeInvisible(p.ID), clock(p.Pinned.Since), pinned), nil
	}
	edits := udiff.Lines(pinned, readable(p.Offered))
	diff, err := udiff.ToUnified("pinned "+clock(p.Pinned.Since), "offered "+clock(p.Offered.Since), pinned, edits, strings.Count(pinned, "\n"))
	return fmt.Sprintf("%s has changed.\n\n%s\nTo accept this change, give `toolgw pins accept` the tool and the digest\n%s\n",
		escapeInvisible(p.ID), diff, p.Offered.Digest), err
}

func readable(d pin.Definition) string {
	text := jsontext.Value(d.Text)
	_ = text.Indent(jsontext.WithIndent("  ")) // what is not JSON stays as it is
	var b strings.Builder
	for line := range strings.SplitSeq(string(text), "\n") {
		b.WriteString(escapeInvisible(line) + "\n")
	}
	return b.String()
}

// escapeInvisible is like printable, but also escapes blank and invisible characters. A model reads
// those, so a server could use them to hide instructions from the operator.
func escapeInvisible(text string) string {
	const blankBraille = '\u2800'
	var b strings.Builder
	for _, r := range printable(text) {
		if r == ' ' || r != blankBraille && !unicode.In(r, unicode.Zs, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}

func newPinsAccept() *cobra.Command {
	var o operatorFlags
	cmd := &cobra.Command{
		Use:   "accept UPSTREAM.TOOL DIGEST",
		Short: "Accept a changed definition",
		Long:  "Accept a changed definition.\nDIGEST is the one that `pins show` printed, so a later change is not accepted unseen.",
		Args:  cobra.ExactArgs(2),
	}
	return o.bindChange(cmd, func(cmd *cobra.Command, client *admin.Client, args []string) error {
		p, err := admin.Post[admin.Pin](cmd.Context(), client, "/v1/pins/accept", admin.AcceptRequest{ID: args[0], Digest: args[1], Reason: o.reason})
		if err != nil {
			return err
		}
		return report(cmd, &o, p, "accepted the new definition of "+p.ID)
	})
}
