package top

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gdamore/tcell/v3"
	"github.com/gdamore/tcell/v3/color"

	"leaktrace/internal/monitor/counters"
	"leaktrace/internal/monitor/trend"
	"leaktrace/internal/safe/plain"
)

// view is the live table.
type view struct {
	tcell.Screen
	board *Board
	rows  []Row
	// The cursor stays on the first row until a key moves it, and from then on with the process that it was moved to.
	chosen      counters.Instance
	cursor, top int
	types       *breakdown
	// asking is the .NET process that is about to be recorded, while the user is asked about snapshots.
	asking int32
}

// Show runs the live table until the user quits, or chooses a process to record.
func Show(ctx context.Context, board *Board, interval time.Duration) (choice Choice, err error) {
	screen, err := tcell.NewScreen()
	if err == nil {
		err = screen.Init()
	}
	if err != nil {
		return choice, fmt.Errorf("this terminal cannot show the live table, so use --format text: %w", err)
	}
	defer screen.Fini()
	v := &view{Screen: screen, board: board}
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for err = v.poll(); err == nil; {
		v.draw()
		select {
		case <-ctx.Done():
			return choice, nil
		case <-ticker.C:
			err = v.poll()
		case e, open := <-screen.EventQ():
			if key, ok := e.(*tcell.EventKey); ok && key.Pressed() {
				choice, open = v.press(key)
			}
			if !open {
				return choice, nil
			}
		}
	}
	return choice, err
}

func (v *view) poll() error {
	err := v.board.Poll()
	v.rows = v.board.Rank()
	if v.cursor = slices.IndexFunc(v.rows, func(r Row) bool { return r.Instance == v.chosen }); v.cursor < 0 {
		v.cursor, v.types = 0, nil
	}
	if v.types != nil {
		v.types.poll()
	}
	return err
}

func (v *view) press(e *tcell.EventKey) (record Choice, goOn bool) {
	if pid := v.asking; pid != 0 {
		v.asking = 0
		if answer := strings.ToLower(e.Str()); answer == "y" || answer == "n" {
			return Choice{pid, answer == "y"}, false
		}
		return record, e.Key() != tcell.KeyCtrlC
	}
	_, height := v.Size()
	steps := map[tcell.Key]int{
		tcell.KeyUp: -1, tcell.KeyDown: 1, tcell.KeyPgUp: -height / 2, tcell.KeyPgDn: height / 2, tcell.KeyHome: -len(v.rows), tcell.KeyEnd: len(v.rows),
	}
	switch key, letter := e.Key(), e.Str(); {
	case key == tcell.KeyCtrlC, letter == "q", key == tcell.KeyEscape && v.types == nil:
		return record, false
	case len(v.rows) == 0:
	case letter == "r" && isDotNet(v.rows[v.cursor].PID):
		v.asking = v.rows[v.cursor].PID
	case letter == "r":
		return Choice{PID: v.rows[v.cursor].PID}, false
	case letter == "t", key == tcell.KeyEnter, key == tcell.KeyEscape:
		if v.chosen = v.rows[v.cursor].Instance; v.types == nil {
			v.types = newBreakdown(v.chosen)
		} else {
			v.types = nil
		}
	case steps[key] != 0 && v.types == nil:
		v.cursor = min(max(v.cursor+steps[key], 0), len(v.rows)-1)
		v.chosen = v.rows[v.cursor].Instance
	}
	return record, true
}

func (v *view) draw() {
	v.Clear()
	defer v.Show()
	_, height := v.Size()
	bold := tcell.StyleDefault.Bold(true)
	keys := " ↑↓ choose   t handles by type   r record it   q quit"
	defer func() {
		if v.asking != 0 {
			keys = " Take heap snapshots too? They find .NET memory leaks, but pause it.  y/n"
		}
		v.line(height-1, keys, tcell.StyleDefault.Reverse(true))
	}()
	if len(v.rows) == 0 {
		v.line(0, " No such process is running yet.", bold)
		return
	}
	chosen := v.rows[v.cursor]
	title := fmt.Sprintf(" %s, pid %d", plain.Text(chosen.Name), chosen.PID)
	pane := height - 2 - len(columns)
	if v.types != nil {
		pane, keys = 0, " t back   r record it   q quit"
		v.line(len(columns)+2, " Handles by type", bold)
		for i, line := range v.types.lines() {
			v.line(len(columns)+3+i, line, tcell.StyleDefault)
		}
	} else {
		v.line(0, heading(), bold)
		v.drawRows(pane - 1)
	}
	v.line(pane, title, bold)
	for i, g := range chosen.Gauges {
		v.line(pane+1+i, g.detail(g.Counter.String()), styleOf(g.Trend))
	}
}

// drawRows fills the lines between the heading and end, scrolled to show the cursor.
func (v *view) drawRows(end int) {
	v.top = min(v.top, v.cursor)
	for i, used := v.cursor, 1; i >= v.top; i-- {
		if used += len(v.rows[i].lines()); used > end {
			v.top = min(i+1, v.cursor)
		}
	}
	for i, y := v.top, 1; i < len(v.rows) && y < end; i++ {
		lines := v.rows[i].lines()
		for _, line := range lines[:min(len(lines), end-y)] {
			v.line(y, line, styleOf(v.rows[i].Gauges[0].Trend).Reverse(i == v.cursor))
			y++
		}
	}
}

func (v *view) line(y int, text string, style tcell.Style) {
	width, _ := v.Size()
	v.FillArea(0, y, width, 1, ' ', style)
	v.PutStrStyled(0, y, text, style)
}

func styleOf(t trend.Trend) tcell.Style {
	switch t {
	case trend.Growing:
		return tcell.StyleDefault.Foreground(color.Red)
	case trend.Unclear:
		return tcell.StyleDefault.Foreground(color.Olive)
	}
	return tcell.StyleDefault
}
