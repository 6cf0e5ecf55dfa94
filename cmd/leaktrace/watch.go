package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"leaktrace/internal/analyze"
	"leaktrace/internal/finding"
	"leaktrace/internal/monitor/counters"
	"leaktrace/internal/monitor/notify"
	"leaktrace/internal/monitor/watch"
	"leaktrace/internal/output/suppress"
	"leaktrace/internal/safe/atomicfile"
	"leaktrace/internal/safe/private"
	"leaktrace/internal/share/upload"
	"leaktrace/trace"
)

func init() { register(newWatchCommand) }

type watchCommand struct {
	diagnosisFlags
	redactFlags
	plan                                           watch.Plan
	config, keep, url, webhook, metrics, logFormat string
}

func newWatchCommand() *cobra.Command {
	w := &watchCommand{keep: "survivors", logFormat: "text", plan: watch.Plan{Thresholds: map[counters.Counter]int64{}, Budget: 2e9, Interval: 5 * time.Second, Cooldown: time.Hour}}
	cmd := &cobra.Command{
		Use:   "watch (--name EXE... | --config FILE)",
		Short: "Record a process when it starts to leak, unattended",
		Long: `Watch reads the counters of the named processes, and follows them through restarts. When a count
grows steadily or passes a --threshold, watch records that process. The recording ends when the
verdict is clear or --duration has passed. Watch then writes the reports beside the trace.

It needs the same rights as record, and can run as a Windows service or under systemd.
A config file is YAML, and its keys are the names of these flags. A relative path in it starts
from the file's own folder.`,
		Example: `  leaktrace watch --name orders -o traces
  leaktrace watch --name w3wp --threshold handles=20000 --upload "s3://leaks/traces" --redact
  leaktrace watch --config watch.yaml`,
		Args: cobra.NoArgs,
		RunE: w.run,
	}
	flags, to := cmd.Flags(), &w.plan
	to.Recording.Duration = 15 * time.Minute
	flags.StringVar(&w.config, "config", "", "read every other flag from `FILE`")
	flags.StringSliceVar(&to.Names, "name", nil, "watch every process named `EXE`")
	flags.StringVarP(&to.Dir, "output", "o", "leaktrace-watch", "keep traces and reports in `DIR`")
	flags.Func("threshold", "record when a count reaches a level, given as `COUNTER=N`; the counters are handles, gdi, user, threads and memory (repeatable)", w.addThreshold)
	flags.BoolVar(&to.NoGrowth, "no-growth", false, "record only when a --threshold is reached, and not when a count grows")
	flags.Var(period{&to.Interval, time.Millisecond}, "interval", "read the counters this often; a count must grow for 48 readings to start a recording")
	flags.Var(period{&to.Recording.Duration, time.Second}, "duration", "record for at most this long")
	flags.Var(period{&to.Cooldown, 0}, "cooldown", "after a recording with a finding, wait this long before recording a process of that name again")
	flags.Var(period{&to.Recording.SnapshotEvery, 0}, "snapshot-every", "take a .NET heap snapshot this often while recording, which pauses the target")
	flags.Func("budget", "delete the oldest of watch's own traces to stay within `SIZE` (default 2GB)", w.setBudget)
	flags.StringVar(&w.url, "upload", "", "send each trace and its reports to `URL`, trying again until they arrive (see upload --help)")
	flags.StringVar(&w.webhook, "notify", "", "post the findings as JSON to the webhook at `URL`, such as Slack's or Teams'")
	flags.StringVar(&w.metrics, "metrics", "", "serve Prometheus metrics at `ADDRESS`: a port, for this machine only, or HOST:PORT")
	choiceFlag(cmd, &w.logFormat, "log-format", "how to write the log", "text", "json")
	to.Recording.Labels = labelsFlag(cmd, storeLabelUsage)
	choiceFlag(cmd, &w.keep, "keep", "which events to store: all, or only those of handles that stay open for a minute, which gives the same findings", "all", "survivors")
	choiceFlag(cmd, &to.Recording.Via, "via", "where events come from, as for record", "etw", "perf", "eventpipe")
	w.redactFlags.addTo(cmd)
	w.addWithoutGate(cmd)
	return cmd
}

// period is a duration that is checked as it is parsed, so that a config file's line can be named.
type period struct {
	value *time.Duration
	least time.Duration
}

func (p period) Type() string { return "duration" }

func (p period) String() string { return p.value.String() }

func (p period) Set(text string) (err error) {
	if *p.value, err = time.ParseDuration(text); err != nil || *p.value < p.least {
		return fmt.Errorf("give a time such as 30s, 15m or 24h, of at least %s", p.least)
	}
	return nil
}

func (w *watchCommand) addThreshold(text string) error {
	name, number, _ := strings.Cut(text, "=")
	counter, known := counters.Named(strings.TrimSpace(name))
	n, err := strconv.ParseInt(strings.TrimSpace(number), 10, 64)
	if counter == counters.Memory {
		if n, err = parseSize(number); err != nil {
			return err
		}
	}
	if !known || err != nil || n <= 0 {
		return errors.New("name handles, gdi, user, threads or memory, and a count, as in handles=5000 or memory=2GB")
	}
	w.plan.Thresholds[counter] = n
	return nil
}

func (w *watchCommand) setBudget(text string) (err error) {
	const least = 4e6
	if w.plan.Budget, err = parseSize(text); err == nil && w.plan.Budget < least {
		return errors.New("give a size of at least 4MB")
	}
	return err
}

// checkSetting finds the faults that a flag would show only later. A URL is not parsed by its flag, whose error would quote its credentials.
func (w *watchCommand) checkSetting(name, value string) (err error) {
	switch name {
	case "upload":
		_, err = upload.Parse(value)
	case "notify":
		_, err = notify.Parse(value)
	case "suppress":
		_, err = suppress.Load(value)
	}
	return err
}

func (w *watchCommand) run(cmd *cobra.Command, _ []string) error {
	// A crash would otherwise exit with the status of a mistake in the config, after which systemd does not restart.
	if runtime.GOOS == "linux" {
		debug.SetTraceback("crash")
	}
	return asService(cmd.Context(), func(ctx context.Context, log io.Writer) error {
		cmd.SetErr(log)
		if err := w.prepare(cmd); err != nil {
			return err
		}
		w.plan.Log = slog.New(slog.NewTextHandler(log, nil))
		if w.logFormat == "json" {
			w.plan.Log = slog.New(slog.NewJSONHandler(log, nil))
		}
		// Warnings that other commands print as they are, such as those about symbols, become entries too.
		cmd.SetErr(slog.NewLogLogger(w.plan.Log.Handler(), slog.LevelWarn).Writer())
		if err := w.listen(); err != nil {
			return err
		}
		return watch.Run(ctx, w.plan)
	})
}

func (w *watchCommand) listen() (err error) {
	address := w.metrics
	if address == "" {
		return nil
	} else if !strings.Contains(address, ":") {
		address = "127.0.0.1:" + address
	}
	if w.plan.Metrics, err = net.Listen("tcp", address); err != nil {
		return fmt.Errorf("the metrics cannot be served: %w", err)
	}
	return nil
}

func (w *watchCommand) prepare(cmd *cobra.Command) error {
	if w.config != "" {
		// Whoever can change the file chooses what is recorded, and where it is sent.
		if err := private.CheckProtected(w.config); err != nil && isPrivileged() {
			return exitError{statusUsage, err}
		}
		if err := readConfig(w.config, cmd.Flags(), w.checkSetting); err != nil {
			return exitError{statusUsage, err}
		}
	}
	trimItems(cmd.Flags().Lookup("name"))
	to := &w.plan
	switch {
	case len(to.Names) == 0:
		return usageErrorf("name a process to watch, with --name or in a --config file")
	case to.NoGrowth && len(to.Thresholds) == 0:
		return usageErrorf("with no-growth and no threshold, nothing would ever be recorded")
	case w.url+w.webhook+w.metrics == "" && w.redactFlags != (redactFlags{}):
		return usageErrorf("only what leaves the machine is redacted, never the local trace: add an upload URL, a webhook or metrics")
	}
	if err := w.prepareOutlets(); err != nil {
		return err
	}
	to.Recording.KeepSurvivors = w.keep == "survivors"
	to.Diagnose = func(ctx context.Context, r *trace.Reader, options analyze.Options) (*analyze.Result, error) {
		return w.analyse(ctx, cmd, r, options)
	}
	to.Suppress = func(report *finding.Report) { w.suppress.rules.Apply(report) }
	to.Reports = map[string]func(string, *analyze.Result) error{}
	for _, f := range watchFormats() {
		to.Reports[f.extension] = func(path string, result *analyze.Result) error {
			return atomicfile.WriteFile(path, func(file io.Writer) error { return f.write(file, result, formatOptions{}) })
		}
	}
	return w.check()
}

func watchFormats() []format {
	return []format{formatNamed("text"), formatNamed("json"), formatNamed("html")}
}
