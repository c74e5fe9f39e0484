package devserver

import (
	"io"
	"log"
	"time"
)

// Progress logs progress messages. It is safe for concurrent use.
type Progress struct{ *log.Logger }

// NewProgress returns a Progress that writes lines to out; nil discards them.
func NewProgress(out io.Writer) *Progress {
	if out == nil {
		out = io.Discard
	}
	return &Progress{log.New(out, "", 0)}
}

// Step logs description now, and again every five seconds until done is called.
func (p *Progress) Step(description string) (done func()) {
	p.Printf("%s ...", description)
	start := time.Now()
	stop := make(chan struct{})
	go func() {
		for {
			select {
			case <-stop:
				return
			case <-time.After(5 * time.Second):
				p.Printf("%s ... %.0fs", description, time.Since(start).Seconds())
			}
		}
	}()
	return func() { stop <- struct{}{} }
}
