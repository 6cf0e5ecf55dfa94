package main

import (
	"context"
	"fmt"
	"math"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"leaktrace/internal/monitor/top"
	"leaktrace/internal/monitor/trend"
)

func init() { register(newTopCommand) }

type topCommand struct {
	interval, duration time.Duration
	format             string
	all                bool
}

func newTopCommand() *cobra.Command {
	var t topCommand
	cmd := &cobra.Command{
		Use:   "top [NAME...]",
		Short: "Find the process whose handles, threads or memory keep growing",
		Long: `Top ranks processes by how fast their handles, threads and memory grow, and shows how long each
has until its limit. It only reads counters, and needs no special rights for your own processes.

On a terminal it shows a live table. Press t to list a process's handles by type, or r to record it.
Without a terminal, or with --duration or --format, it prints the table once.`,
		Example: `  leaktrace top
  leaktrace top w3wp --duration 5m --format json`,
		RunE: t.run,
	}
	flags := cmd.Flags()
	flags.DurationVar(&t.interval, "interval", 2*time.Second, "read the counters this often; a short --duration makes it more often")
	flags.DurationVar(&t.duration, "duration", 30*time.Second, "print after this long")
	flags.BoolVar(&t.all, "all", false, "print every process, not only those that rise and the ten largest")
	choiceFlag(cmd, &t.format, "format", "print once, in this format", "text", "json")
	return cmd
}

func (t *topCommand) run(cmd *cobra.Command, names []string) error {
	if t.interval <= 0 || t.duration <= 0 {
		return usageErrorf("--interval and --duration must be more than 0")
	}
	board := &top.Board{Names: names}
	interactive := terminalWidth(cmd.OutOrStdout()) > 0 && term.IsTerminal(int(os.Stdin.Fd())) && os.Getenv("TERM") != "dumb"
	if !interactive || t.format != "" || cmd.Flags().Changed("duration") {
		return t.print(cmd, board)
	}
	choice, err := top.Show(cmd.Context(), board, t.interval)
	if choice.PID == 0 {
		return err
	}
	record := newRecordCommand()
	record.SetContext(cmd.Context())
	if err := record.Flags().Parse(choice.Arguments()); err != nil {
		return err
	}
	newStatusLine(cmd).say("leaktrace record " + strings.Join(choice.Arguments(), " "))
	return record.RunE(record, nil)
}

// print also ends with Ctrl-C, and then shows what it has.
func (t *topCommand) print(cmd *cobra.Command, board *top.Board) error {
	if !cmd.Flags().Changed("interval") {
		t.interval = min(t.interval, max(t.duration/(2*trend.FewestReadings), time.Millisecond))
	} else if t.duration < t.interval*trend.FewestReadings {
		return usageErrorf("a trend takes %d readings: use a longer --duration or a shorter --interval", trend.FewestReadings)
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), t.duration)
	defer cancel()
	line, ticker := newStatusLine(cmd), time.NewTicker(t.interval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		if err := board.Poll(); err != nil {
			return err
		}
		if line.width > 0 {
			line.show(fmt.Sprintf("reading counters for %s", t.duration))
		}
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
	line.clear()
	rows := board.Rank()
	switch {
	case len(rows) == 0:
		return fmt.Errorf("no process named %s is running", strings.Join(board.Names, " or "))
	case t.format == "json":
		return top.JSON(cmd.OutOrStdout(), rows)
	case t.all:
		return top.Table(cmd.OutOrStdout(), rows, math.MaxInt)
	}
	return top.Table(cmd.OutOrStdout(), rows, 10)
}
