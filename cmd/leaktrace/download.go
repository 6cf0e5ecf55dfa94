package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"leaktrace/internal/safe/plain"
	"leaktrace/internal/share/upload"
)

func init() { register(newDownloadCommand) }

func newDownloadCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "download URL",
		Short: "Fetch traces from a store",
		Long: `Download fetches the trace at URL into DIR, or each trace under URL into DIR/TRACE_ID, and prints
their folders. It verifies checksums, and skips traces whose upload has not ended.
Run it again to resume, or to fetch what is new.

` + urlHelp,
		Example: `  leaktrace download "s3://leaks/traces?region=eu-west-1" -o traces --since 7d --label service=orders`,
		Args:    cobra.ExactArgs(1),
	}
	dir := cmd.Flags().StringP("output", "o", "", "fetch into `DIR`, which must be new, empty or an earlier download (default: the trace's id, or traces)")
	retries := cmd.Flags().Uint("retries", defaultRetries, retriesUsage)
	filter := filterFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		from, err := parseStoreURL(args[0])
		if err != nil {
			return err
		}
		line := newStatusLine(cmd)
		defer line.clear()
		var all upload.Result
		options := transferOptions(line, "downloading", *retries)
		options.Filter = *filter
		err = upload.Download(cmd.Context(), from, *dir, options, func(r upload.Result) {
			if !r.Whole {
				line.warn("skipped " + r.Path + ", which has no manifest yet")
				return
			}
			all.Files, all.Present, all.Bytes = all.Files+r.Files, all.Present+r.Present, all.Bytes+r.Bytes
			line.clear()
			fmt.Fprintln(cmd.OutOrStdout(), plain.Text(r.Path))
		})
		if err == nil {
			line.say("Fetched " + transferred(all) + ".")
		}
		return interruptedError(cmd.Context(), err)
	}
	return cmd
}
