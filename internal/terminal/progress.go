package terminal

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"
)

// Progress reports a long operation: as a bar on a terminal, and otherwise as a line every ten seconds. An
// operation that ends within the first interval prints nothing. It is safe for concurrent use.
type Progress struct {
	out        io.Writer
	label      string
	isTerminal bool

	mu           sync.Mutex
	nextDrawAt   time.Time
	isBarVisible bool
}

// StartProgress returns a Progress that writes to out, and starts its first interval.
func StartProgress(out io.Writer, label string) *Progress {
	file, isFile := out.(*os.File)
	p := &Progress{out: out, label: EscapeControlCharacters(label), isTerminal: isFile && term.IsTerminal(int(file.Fd()))}
	p.nextDrawAt = time.Now().Add(p.getInterval())
	return p
}

func (p *Progress) getInterval() time.Duration {
	if p.isTerminal {
		return 200 * time.Millisecond
	}
	return 10 * time.Second
}

// Set reports the amount done. A total of 0 means unknown.
func (p *Progress) Set(done, total int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Now().Before(p.nextDrawAt) {
		return
	}
	p.nextDrawAt = time.Now().Add(p.getInterval())
	line := fmt.Sprintf("%s %d", p.label, done)
	if total > 0 {
		const width = 30
		done = min(max(done, 0), total)
		line = fmt.Sprintf("%s [%-*s] %3d%%", p.label, width, strings.Repeat("=", int(width*done/total)), 100*done/total)
	}
	if p.isBarVisible = p.isTerminal; p.isTerminal {
		fmt.Fprint(p.out, "\r\x1b[K", line)
	} else {
		fmt.Fprintln(p.out, line)
	}
}

// Clear removes the bar, before other output or at the end.
func (p *Progress) Clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.isBarVisible {
		fmt.Fprint(p.out, "\r\x1b[K")
		p.isBarVisible = false
	}
}
