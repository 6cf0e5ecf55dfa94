package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"leaktrace/internal/safe/plain"
	"leaktrace/internal/share/upload"
)

func init() { register(newUploadCommand) }

type uploadCommand struct {
	redactFlags
	retries uint
}

func newUploadCommand() *cobra.Command {
	var u uploadCommand
	cmd := &cobra.Command{
		Use:   "upload TRACE URL",
		Short: "Send a trace to a store, which is a bucket or a shared folder",
		Long: `Upload copies a trace to URL/TRACE_ID, and prints that address. If it fails, run it again:
it skips the files that have already arrived. The local trace stays as it is.

` + urlHelp,
		Example: `  leaktrace upload my-trace \\server\share\traces
  leaktrace upload my-trace "s3://leaks/traces?region=eu-west-1" --redact`,
		Args: cobra.ExactArgs(2),
		RunE: u.run,
	}
	u.addTo(cmd)
	cmd.Flags().UintVar(&u.retries, "retries", defaultRetries, retriesUsage)
	return cmd
}

func (u *uploadCommand) run(cmd *cobra.Command, args []string) error {
	// Left to openTrace, a SAS URL in the wrong place would be printed as a path that does not exist.
	if strings.Contains(args[0], "://") {
		return usageErrorf("TRACE comes first, and is a folder or file on this machine")
	}
	to, err := parseStoreURL(args[1])
	if err != nil {
		return err
	}
	line := newStatusLine(cmd)
	defer line.clear()
	options := transferOptions(line, "uploading", u.retries)
	if options.Redactor, err = u.openRedactor(); err != nil {
		return err
	}
	opened, err := openTrace(cmd, args[0])
	if err != nil {
		return err
	}
	defer opened.Close()
	result, err := upload.Upload(cmd.Context(), opened.Reader, to, options)
	if err != nil {
		err = interruptedError(cmd.Context(), err)
		if result.Files+result.Present > 0 && !opened.Temporary() {
			err = fmt.Errorf("%w\nRun the same command again to resume", err)
		}
		return err
	}
	line.say("Sent " + transferred(result) + ".")
	if !result.Whole {
		line.warn("the recording is still running, so only its closed parts were sent: upload again once it has ended")
	}
	fmt.Fprintln(cmd.OutOrStdout(), plain.Text(result.Path))
	return nil
}
