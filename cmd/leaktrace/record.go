package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"leaktrace/agent"
)

func init() { register(newRecordCommand) }

type recordCommand struct {
	storing
	upload    recordUpload
	recording agent.Recording
}

func newRecordCommand() *cobra.Command {
	var r recordCommand
	cmd := &cobra.Command{
		Use:   "record (--pid N | --name EXE | --all | -- COMMAND ARGS...)",
		Short: "Record a program while you reproduce a leak, and name the lines that leak",
		Long: `Record launches COMMAND, or attaches to a running process. It stops when that exits, when
--duration has passed, or when you press Ctrl-C, and then prints a report. Reproduce the leak
several times while it runs, because a leak is what keeps growing.

Run it from an elevated terminal on Windows, or as root on Linux. Without those rights, and on
macOS, it can name lines only in .NET programs. On Linux, --all records only .NET programs.

A heap snapshot finds .NET memory leaks, but it pauses the program and runs its finalizers.
A launched .NET program gets snapshots as long as they are cheap, unless you give --no-snapshots.
An attached one gets them only if you give --snapshot or --snapshot-every.

--allocations chooses how many .NET allocations are logged with their stacks:
  adaptive  Up to about 100 objects of each type a second. This needs a launch.
  exact     Every object. This needs a launch, and makes allocation about 50 times slower.
  sampled   One object in every 100 KB. This costs next to nothing.

COMMAND keeps the terminal and standard output, so the report goes to standard error. If COMMAND
fails, leaktrace still prints the report, and then exits with status 1.`,
		Example: `  leaktrace record -- app.exe --serve
  leaktrace record --name w3wp --duration 10m --types Event,File
  leaktrace record --pid 4312 --keep survivors --max-size 2GB
  leaktrace record -o case.zip --redact -- app.exe
  leaktrace record --fail-on leak --report leaks.sarif -- dotnet run`,
		RunE: r.run,
	}
	flags, to := cmd.Flags(), &r.recording
	// What follows the command's name is the command's, even without "--".
	flags.SetInterspersed(false)
	flags.IntVar(&to.PID, "pid", 0, "attach to the running process whose id is `N`")
	flags.StringVar(&to.Name, "name", "", "record every process named `EXE`, including those that start later")
	flags.BoolVar(&to.All, "all", false, "record every process")
	flags.StringVar(&to.User, "user", "", "run the command as the user `NAME`; this needs root")
	flags.DurationVar(&to.Duration, "duration", 0, "stop after this long, such as 90s or 12h")
	sizeFlag(cmd, &to.MaxSize, "max-size", "stop before the trace outgrows `SIZE`, such as 500MB")
	sizeFlag(cmd, &to.BufferSize, "buffer-size", "on Linux, give each processor a buffer of `SIZE`, such as 128MiB, if events were lost")
	flags.StringSliceVar(&to.Types, "types", nil, "record only these `TYPES` of handle or descriptor, such as File,Socket")
	flags.DurationVar(&to.SnapshotEvery, "snapshot-every", 0, "take a .NET heap snapshot this often")
	flags.BoolVar(&to.SnapshotAtStop, "snapshot", false, "take a .NET heap snapshot when the recording is stopped")
	flags.BoolVar(&to.NoSnapshots, "no-snapshots", false, "take no heap snapshots of a launched .NET program")
	choiceFlag(cmd, &to.Allocations, "allocations", "how many .NET allocations to log (default: adaptive for a launch, sampled for an attach)", "exact", "adaptive", "sampled", "off")
	choiceFlag(cmd, &to.Via, "via", "where events come from (default: etw on Windows, perf on Linux, eventpipe on macOS)", "etw", "perf", "eventpipe")
	r.addTo(cmd)
	r.upload.addTo(cmd)
	return cmd
}

func (r *recordCommand) parse(cmd *cobra.Command, command []string) error {
	to := &r.recording
	to.Command, to.Stdin, to.Stdout, to.Stderr = command, os.Stdin, os.Stdout, os.Stderr
	if err := to.Check(); err != nil {
		return exitError{statusUsage, err}
	}
	return r.check(cmd.Flags().Changed("upload"))
}

func (r *recordCommand) run(cmd *cobra.Command, command []string) error {
	if err := r.parse(cmd, command); err != nil {
		return err
	}
	if err := r.upload.prepare(cmd, r.redactor); err != nil {
		return err
	}
	line := newStatusLine(cmd)
	to := r.recording
	to.Options = r.options(cmd, time.Now().Format("20060102-150405"), line)
	// Standard output and the terminal are a launched command's.
	report := cmd.OutOrStdout()
	if len(command) > 0 {
		report = cmd.ErrOrStderr()
	}
	if len(command) == 0 || line.width == 0 {
		to.Progress = line.recording
	}
	to.Created = func() {
		line.say(fmt.Sprintf("Recording to %s. Reproduce the leak several times, then press Ctrl-C or let the program exit.", r.output))
		r.upload.start(&r.storing)
	}
	var concluded error
	to.Finished = func() {
		line.clear()
		concluded = errors.Join(r.print(report), r.upload.finish(cmd), r.deliver(cmd.Context(), report))
	}
	status, err := agent.Record(cmd.Context(), to)
	if status != 0 {
		err = errors.Join(err, fmt.Errorf("%s failed with exit status %d", command[0], status))
	}
	if err = errors.Join(err, concluded); err != nil {
		return err
	}
	return r.enforce(r.result.Report, true)
}
