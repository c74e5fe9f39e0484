package terminal

import (
	"fmt"
	"io"
	"strings"
)

// Page builds a command's text output from lines and tables, with control characters escaped.
type Page struct {
	text              strings.Builder
	isBlankLineQueued bool
}

// AddLinef adds one line, formatted as by fmt.Sprintf.
func (p *Page) AddLinef(format string, args ...any) {
	p.flushBlankLine()
	p.text.WriteString(EscapeControlCharacters(fmt.Sprintf(format, args...)) + "\n")
}

// AddRows adds a header and rows in aligned columns.
func (p *Page) AddRows(header []string, rows [][]string) {
	p.flushBlankLine()
	_ = WriteTable(&p.text, header, rows) // a strings.Builder returns no error
}

// AddTable is AddRows followed by EndParagraph. It adds nothing if rows is empty.
func (p *Page) AddTable(header []string, rows [][]string) {
	if len(rows) > 0 {
		p.AddRows(header, rows)
		p.EndParagraph()
	}
}

// EndParagraph puts one blank line between the text so far and any text that follows.
func (p *Page) EndParagraph() { p.isBlankLineQueued = p.text.Len() > 0 }

func (p *Page) flushBlankLine() {
	if p.isBlankLineQueued {
		p.text.WriteByte('\n')
		p.isBlankLineQueued = false
	}
}

// Print writes the page to out.
func (p *Page) Print(out io.Writer) error {
	_, err := io.WriteString(out, p.text.String())
	return err
}
