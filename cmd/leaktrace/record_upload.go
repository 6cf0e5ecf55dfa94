package main

import "github.com/spf13/cobra"

// recordUpload sends a recording's parts as they close.
type recordUpload struct{}

func (u *recordUpload) addTo(*cobra.Command) {}

// prepare checks the flags before the recording starts.
func (u *recordUpload) prepare(*cobra.Command) error { return nil }

// start is called once dir holds the new trace. It must not block.
func (u *recordUpload) start(*cobra.Command, string) {}

// finish is called after the derived tables are written, whether or not start was.
func (u *recordUpload) finish(*cobra.Command) error { return nil }
