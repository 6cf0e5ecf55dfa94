package main

import (
	"fmt"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"leaktrace/internal/share/upload"
)

func init() { register(newIndexCommand) }

func newIndexCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "index URL",
		Short: "Bring a store's summaries up to date, and compact them",
		Long: `Index writes the summary of each trace at URL that has none, merges each day's summaries into one
file, and rewrites the store's SQL views. It changes no trace, and uploads may go on meanwhile.
It needs the rights to list, read, write and delete. Run it once on an older store, and then daily.

` + urlHelp,
		Example: `  leaktrace index "s3://leaks/traces?region=eu-west-1"`,
		Args:    cobra.ExactArgs(1),
	}
	retries := cmd.Flags().Uint("retries", defaultRetries, retriesUsage)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		at, err := parseStoreURL(args[0])
		if err != nil {
			return err
		}
		line := newStatusLine(cmd)
		defer line.clear()
		done, err := upload.Index(cmd.Context(), at, upload.Options{Retries: *retries, Warn: line.warn, Progress: func(done, total int64) {
			line.show(fmt.Sprintf("summarizing trace %d of %d", done, total))
		}})
		if done.Traces > 0 {
			line.say(fmt.Sprintf("The store has summaries of %s. This run added %d and merged %s.",
				english.Plural(done.Traces, "trace", ""), done.Added, english.Plural(done.Merged, "file", "")))
		}
		return interruptedError(cmd.Context(), err)
	}
	return cmd
}
