package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"leaktrace/internal/record"
	"leaktrace/internal/safe/plain"
	"leaktrace/internal/share/redact"
	"leaktrace/internal/share/upload"
)

// hurriedUpload is the upload's share of the five seconds that a closing console allows.
const hurriedUpload = 3 * time.Second

// recordUpload sends a recording's parts as they close.
type recordUpload struct {
	url string
	// resume is the command that takes up an upload that failed.
	resume   string
	to       upload.Location
	line     *statusLine
	options  upload.Options
	follower *upload.Follower
}

func (u *recordUpload) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&u.url, "upload", "", "also send the trace to `URL` while it is being recorded (see upload --help)")
}

// prepare checks the flags before the recording starts.
func (u *recordUpload) prepare(cmd *cobra.Command, redactor *redact.Redactor) (err error) {
	if !cmd.Flags().Changed("upload") {
		return nil
	}
	if u.to, err = parseStoreURL(u.url); err != nil {
		return err
	}
	u.line = newStatusLine(cmd)
	u.options = transferOptions(u.line, "uploading", defaultRetries)
	u.options.Redactor = redactor
	return nil
}

// start is called once the new trace exists. It does not block.
func (u *recordUpload) start(s *storing) {
	if u.url != "" {
		u.follower = upload.Follow(s.dir, u.to, u.options)
		u.resume = "leaktrace upload " + plain.Quote(s.output) + " URL" + s.resumeFlags()
	}
}

// finish is called after the derived tables are written, whether or not start was.
func (u *recordUpload) finish(cmd *cobra.Command) error {
	if u.follower == nil {
		return nil
	}
	defer u.follower.Close()
	defer u.line.clear()
	// The Ctrl-C that ended the recording must not end the upload. The next one does, but not the process.
	signal.Reset(os.Interrupt)
	ctx, stop := signal.NotifyContext(context.WithoutCancel(cmd.Context()), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	if errors.Is(context.Cause(cmd.Context()), record.ErrHurry) {
		defer time.AfterFunc(hurriedUpload, stop).Stop()
	}
	u.line.say(fmt.Sprintf("Finishing the upload to %s.", u.to))
	result, err := u.follower.Finish(ctx)
	if err != nil {
		return fmt.Errorf("the upload did not finish: %w\nThe trace is safe. To resume, with the same URL:\n  %s", interruptedError(ctx, err), u.resume)
	}
	u.line.say(fmt.Sprintf("Sent %s to %s", transferred(result), result.Path))
	return nil
}
