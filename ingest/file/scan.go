package file

// valueScanner finds the end of one JSON value, valid or not, that arrives in several buffers.
type valueScanner struct {
	depth      int
	started    bool
	inString   bool
	escaped    bool
	spansLines bool
}

// structural leaves out the comma, which counts only outside brackets, so that vectors are scanned quickly.
var structural = [256]bool{'"': true, '\\': true, '\n': true, '{': true, '}': true, '[': true, ']': true}

// scan returns how much of text belongs to the value, and whether that completes it.
func (v *valueScanner) scan(text []byte) (end int, found bool) {
	for i := 0; i < len(text); i++ {
		if v.depth > 0 && !v.escaped {
			for i < len(text)-1 && !structural[text[i]] {
				i++
			}
		}
		first := !v.started
		v.started = true
		switch c := text[i]; {
		case c == '\n':
			// No string spans lines, so an unbalanced quote invalidates only its own record.
			if v.depth == 0 || v.inString && !v.spansLines {
				return i, true
			}
			v.inString, v.escaped, v.spansLines = false, false, true
		case v.escaped:
			v.escaped = false
		case c == '"':
			v.inString = !v.inString
		case v.inString:
			v.escaped = c == '\\'
		case c == '{' || c == '[':
			v.depth++
		case v.depth == 0 && (c == ',' || c == ']') && !first:
			return i, true
		case c == '}' || c == ']':
			if v.depth--; v.depth <= 0 {
				return i + 1, true
			}
		}
	}
	return len(text), false
}
