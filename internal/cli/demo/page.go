package demo

import (
	"fmt"
	"io"
	"strings"
)

// The layout fits 80 columns.
const (
	textWidth    = 76
	labelWidth   = 34
	withoutWidth = 19
	indent       = "   "
)

// A style is the parameter of an ANSI escape sequence that sets a colour or a weight.
type style string

const (
	plain style = ""
	bold  style = "1"
	faint style = "2"
	red   style = "31"
	green style = "32"
)

// page prints the demo. After a write fails it keeps the error and prints no more.
type page struct {
	out   io.Writer
	color bool
	err   error
}

func (p *page) opening() {
	p.line(p.paint(bold, "toolgw demo"))
	p.line("")
	p.paragraph("", "Agents use a sample payments API that pays every refund it is sent. Each "+
		"scene is played twice: straight to the API, then through a real gateway. "+
		"Payments are counted in the API's own ledger.")
}

func (p *page) scene(number int, s scene, without, with []figure) {
	p.line("")
	p.line(p.paint(bold, fmt.Sprintf("%d. %s", number, s.title)))
	p.paragraph(indent, s.description)
	p.line("")
	p.line(p.paint(faint, fmt.Sprintf("%s%-*s%-*s%s", indent, labelWidth, "", withoutWidth, "without toolgw", "with toolgw")))
	allAsWanted := true
	for i, f := range with {
		p.row(without[i], f)
		allAsWanted = allAsWanted && f.asWanted()
	}
	if allAsWanted {
		p.line("")
		p.paragraph(indent, s.conclusion)
	}
}

func (p *page) row(without, with figure) {
	left, right := plain, p.paint(green, with.value)
	if !without.asWanted() {
		left = red
	}
	if !with.asWanted() {
		right = p.paint(red, with.value+"  FAILED")
	}
	p.line(fmt.Sprintf("%s%-*s%s%s", indent, labelWidth, with.label,
		p.paint(left, fmt.Sprintf("%-*s", withoutWidth, without.value)), right))
}

func (p *page) closing(command string) {
	p.line("")
	p.paragraph("", "Every guarantee held. Next, put toolgw in front of an API of your own, "+
		"and change your agent's base URL to http://127.0.0.1:8080:")
	p.line("")
	p.line(indent + p.paint(bold, command+" serve --upstream https://api.example.com"))
}

func (p *page) paragraph(prefix, text string) {
	var line string
	for word := range strings.FieldsSeq(text) {
		if line != "" && len(prefix)+len(line)+len(word) > textWidth {
			p.line(prefix + strings.TrimSpace(line))
			line = ""
		}
		line += word + " "
	}
	p.line(prefix + strings.TrimSpace(line))
}

func (p *page) paint(s style, text string) string {
	if !p.color || s == plain {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + "\x1b[0m"
}

func (p *page) line(text string) {
	if p.err == nil {
		_, p.err = fmt.Fprintln(p.out, text)
	}
}

func outOf(n, all int) string { return fmt.Sprintf("%d of %d", n, all) }

func yesOrNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}
