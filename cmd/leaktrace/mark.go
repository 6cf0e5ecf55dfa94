package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"leaktrace/internal/record/control"
)

func init() {
	register(newMarkCommand)
	register(newSnapshotCommand)
}

func newMarkCommand() *cobra.Command {
	return sender(&cobra.Command{
		Use:   "mark NAME",
		Short: "Name this moment in a running recording",
		Long:  "Mark gives this moment a name, so that `report --from A --to B` can show what was opened between two marks and never closed.",
		Args:  cobra.ExactArgs(1),
	}, "Marked.", func(args []string) control.Request { return control.Request{Mark: args[0], Time: time.Now()} })
}

func newSnapshotCommand() *cobra.Command {
	return sender(&cobra.Command{
		Use:   "snapshot",
		Short: "Take a .NET heap snapshot in a running recording",
		Long:  "Snapshot pauses the recorded .NET programs for a full garbage collection, which also runs their finalizers.",
		Args:  cobra.NoArgs,
	}, "Snapshot taken.", func([]string) control.Request { return control.Request{Snapshot: true} })
}

// sender completes a command that sends one request to a running recording.
func sender(cmd *cobra.Command, done string, request func(args []string) control.Request) *cobra.Command {
	dir := cmd.Flags().String("trace", "", "choose the recording that writes to `DIR`, if several are running")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := control.Send(cmd.Context(), *dir, request(args)); err != nil {
			return err
		}
		fmt.Fprintln(cmd.ErrOrStderr(), done)
		return nil
	}
	return cmd
}
