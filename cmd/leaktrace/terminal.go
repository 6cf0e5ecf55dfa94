package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"leaktrace/agent"
	"leaktrace/internal/safe/plain"
)

// terminalWidth returns 0 unless w is a terminal.
func terminalWidth(w io.Writer) int {
	if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
			return width
		}
		return 80
	}
	return 0
}

func wantsColour(w io.Writer) bool {
	return terminalWidth(w) > 0 && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" && enableEscapes(w.(*os.File))
}

// statusLine redraws one line on a terminal. Elsewhere it prints a line now and then, for logs.
type statusLine struct {
	out   io.Writer
	width int

	mu     sync.Mutex
	drawn  int
	logged time.Time
	// records and rate are as of measured.
	measured      time.Time
	records, rate int64
}

func newStatusLine(cmd *cobra.Command) *statusLine {
	out := cmd.ErrOrStderr()
	return &statusLine{out: out, width: terminalWidth(out), logged: time.Now(), measured: time.Now()}
}

func (s *statusLine) show(text string) {
	const logPeriod = 10 * time.Second
	s.mu.Lock()
	defer s.mu.Unlock()
	line := []rune(plain.Text(text))
	if s.width > 0 {
		line = line[:min(len(line), s.width-1)]
		fmt.Fprintf(s.out, "\r%-*s\r", s.drawn, string(line))
		s.drawn = len(line)
	} else if time.Since(s.logged) >= logPeriod {
		fmt.Fprintln(s.out, string(line))
		s.logged = time.Now()
	}
}

func (s *statusLine) clear() {
	s.mu.Lock()
	drawn := s.drawn > 0
	s.mu.Unlock()
	if drawn {
		s.show("")
	}
}

func (s *statusLine) say(message string) {
	s.clear()
	fmt.Fprintln(s.out, plain.Text(message))
}

func (s *statusLine) warn(message string) { s.say("warning: " + message) }

func (s *statusLine) importing(status agent.Status) {
	const cells = 24
	if status.Records == 0 {
		s.show("unpacking and indexing")
		return
	}
	text := fmt.Sprintf("importing %3.0f%%, %s records", 100*status.Fraction, humanize.Comma(status.Records))
	if s.width > 0 {
		text = fmt.Sprintf("[%-*s] %s", cells, strings.Repeat("=", int(min(1, max(0, status.Fraction))*cells)), text)
	}
	s.show(text)
}

func (s *statusLine) recording(status agent.Status) {
	if status.Records == 0 {
		s.show("waiting for the target's first events")
		return
	}
	// Events come in bursts, as buffers are flushed.
	if elapsed := time.Since(s.measured); elapsed >= 2*time.Second || s.rate == 0 && status.Records > s.records {
		s.rate = int64(float64(status.Records-s.records) / elapsed.Seconds())
		s.measured, s.records = time.Now(), status.Records
	}
	text := fmt.Sprintf("%s events/s, %s lost", humanize.Comma(s.rate), humanize.Comma(status.Lost))
	if status.Handles >= 0 {
		text += fmt.Sprintf(", %s handles open", humanize.Comma(status.Handles))
	}
	if status.Site != "" {
		text += fmt.Sprintf(", growing most: +%s %s at %s", humanize.Comma(status.SiteOpen), status.SiteType, status.Site)
	}
	s.show(text)
}
