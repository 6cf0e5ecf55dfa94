package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"leaktrace/agent"
)

var commands []func() *cobra.Command

// register adds a command. Each command's file calls it from init.
func register(newCommand func() *cobra.Command) { commands = append(commands, newCommand) }

// newRootCommand also returns a flag that is set once the command line has been accepted.
func newRootCommand() (*cobra.Command, *bool) {
	running := new(bool)
	root := &cobra.Command{
		Use:   "leaktrace",
		Short: "Tell which call site leaks handles",
		Long: `leaktrace finds the line of code that leaks handles, file descriptors, threads or .NET memory.
Start with "leaktrace record", and reproduce the leak while it runs.

A recording is stored as a trace, which is a folder of Parquet files. Where a command takes a
TRACE, you can also give a zipped trace, or an .etl, .nettrace or .gcdump file.

The exit status is 0 on success, 1 on failure, 2 for a wrong command line, and 3 if a finding
matched --fail-on.`,
		Example: `  leaktrace record -- app.exe
  leaktrace record --pid 4312 --duration 5m
  leaktrace report handles.etl.zip --symbols C:\build`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			// Cobra checks these only after this hook.
			if err := cmd.ValidateRequiredFlags(); err != nil {
				return err
			}
			err := cmd.ValidateFlagGroups()
			if *running = err == nil; err != nil {
				return err
			}
			if slices.Contains([]string{"record", "watch", "top", "doctor"}, cmd.Name()) {
				return nil
			}
			return dropCapabilities()
		},
	}
	for _, newCommand := range commands {
		root.AddCommand(newCommand())
	}
	return root, running
}

// openTrace opens a TRACE argument, with its derived tables. Close it when done.
func openTrace(cmd *cobra.Command, path string) (*agent.Opened, error) {
	return openTraceWith(cmd, []string{path}, agent.Options{})
}

func openTraceWith(cmd *cobra.Command, paths []string, options agent.Options) (*agent.Opened, error) {
	line := newStatusLine(cmd)
	defer line.clear()
	options.Progress, options.Warn = line.importing, line.warn
	return agent.OpenAll(cmd.Context(), paths, options)
}

// choice is a flag that takes one of a few words.
type choice struct {
	value   *string
	allowed []string
}

func (c choice) String() string { return *c.value }
func (c choice) Type() string   { return strings.Join(c.allowed, "|") }

func (c choice) Set(text string) error {
	if text = strings.ToLower(text); !slices.Contains(c.allowed, text) {
		return fmt.Errorf("use one of %s", strings.Join(c.allowed, ", "))
	}
	*c.value = text
	return nil
}

// choiceFlag adds a flag whose default is what value holds, with shell completion.
func choiceFlag(cmd *cobra.Command, value *string, name, usage string, allowed ...string) {
	cmd.Flags().Var(choice{value, allowed}, name, usage)
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp))
}

// sizeFlag adds a flag that takes a number of bytes.
func sizeFlag(cmd *cobra.Command, value *int64, name, usage string) {
	cmd.Flags().Func(name, usage, func(text string) (err error) {
		*value, err = parseSize(text)
		return err
	})
}

// parseSize refuses a comma, which marks thousands for some people and decimals for others.
func parseSize(text string) (int64, error) {
	if strings.Contains(text, ",") {
		return 0, errors.New("write a size without a comma, as in 1.5GB or 1500MB")
	}
	size, err := humanize.ParseBytes(strings.TrimSpace(text))
	if err != nil || int64(size) <= 0 {
		return 0, errors.New("give a size such as 500MB or 2GiB")
	}
	return int64(size), nil
}
