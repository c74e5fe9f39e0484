package terminal_test

import (
	"strings"
	"testing"

	"indexrelay/internal/terminal"
)

func TestPage_SeparatesParagraphsAndEscapesControlCharacters(t *testing.T) {
	var page terminal.Page
	page.EndParagraph()
	page.AddTable([]string{"EMPTY"}, nil)
	page.AddTable([]string{"A", "B"}, [][]string{{"one", "\x1b"}})
	page.EndParagraph()
	page.AddRows([]string{"C"}, nil)
	page.AddLinef("line %s", "1\n2")
	page.EndParagraph()

	var actual strings.Builder
	if err := page.Print(&actual); err != nil {
		t.Fatal(err)
	}
	const expected = "A    B\none  \\x1b\n\nC\nline 1\\n2\n"
	if actual.String() != expected {
		t.Errorf("got %q, expected %q", actual.String(), expected)
	}
}
