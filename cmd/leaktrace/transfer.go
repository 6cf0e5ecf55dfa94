package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"leaktrace/internal/safe/plain"
	"leaktrace/internal/share/redact"
	"leaktrace/internal/share/upload"
)

const (
	defaultRetries = 5
	retriesUsage   = "repeat a failed request `N` times"
	urlHelp        = `URL is one of these. Put it in quotes.
  /mnt/traces, D:\traces, \\server\share\traces or file:///mnt/traces
  s3://BUCKET/FOLDER?region=REGION, or ?endpoint=URL for a compatible server
  https://ACCOUNT.blob.core.windows.net/CONTAINER?...&sig=... (an Azure SAS URL)
  azblob://CONTAINER/FOLDER
  gs://BUCKET/FOLDER
Credentials come from each cloud's usual environment variables and files.`
)

func parseStoreURL(text string) (upload.Location, error) {
	at, err := upload.Parse(text)
	if err != nil {
		return at, exitError{statusUsage, err}
	}
	return at, nil
}

// redactFlags is shared by the commands that hand a trace on.
type redactFlags struct {
	redact   bool
	saltFile string
}

func (f *redactFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.redact, "redact", false, "hash host and user names, command lines, paths and object names in a zip file, an upload or an alert")
	cmd.Flags().StringVar(&f.saltFile, "salt-file", "", "keep the salt of --redact in `FILE` (default: in your configuration folder)")
}

// openRedactor returns nil without --redact.
func (f *redactFlags) openRedactor() (*redact.Redactor, error) {
	switch {
	case f.redact:
		return redact.New(f.saltFile)
	case f.saltFile != "":
		return nil, usageErrorf("--salt-file alone redacts nothing: add --redact")
	}
	return nil, nil
}

// resumeFlags repeats the flags for a command that resumes the upload.
func (f *redactFlags) resumeFlags() string {
	switch {
	case f.saltFile != "":
		return " --redact --salt-file " + plain.Quote(f.saltFile)
	case f.redact:
		return " --redact"
	}
	return ""
}

func transferOptions(line *statusLine, verb string, retries uint) upload.Options {
	return upload.Options{Retries: retries, Warn: line.warn, Progress: func(done, total int64) {
		line.show(fmt.Sprintf("%s %3d%% of %s", verb, 100*done/max(1, total), humanize.Bytes(uint64(total))))
	}}
}

func transferred(r upload.Result) string {
	text := fmt.Sprintf("%s (%s)", english.Plural(r.Files, "file", ""), humanize.Bytes(uint64(r.Bytes)))
	if r.Present > 0 {
		text += fmt.Sprintf("; %d already there", r.Present)
	}
	return text
}

// interruptedError words the failure of a transfer whose context has ended.
func interruptedError(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return errors.New("interrupted")
	}
	return err
}
