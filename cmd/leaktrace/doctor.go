package main

import (
	"github.com/spf13/cobra"

	"leaktrace/cmd/leaktrace/internal/doctor"
)

func init() {
	register(newDoctorCommand)
	register(newDoctorChildCommand)
}

func newDoctorCommand() *cobra.Command {
	var bundle string
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check that this machine can record",
		Long: `On Windows and Linux, doctor checks your rights. Then it records a child that leaks a known
number of handles, and checks that the report blames the child for exactly those.

On Windows it also tests every other way of recording, and each .NET runtime that it finds.
On other systems it checks that leaktrace can connect to .NET programs.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return doctor.Run(cmd.Context(), cmd.OutOrStdout(), bundle)
		},
	}
	cmd.Flags().StringVar(&bundle, "bundle", "", "on Windows, save the child's raw events to `FILE`, for a bug report")
	return cmd
}

func newDoctorChildCommand() *cobra.Command {
	return &cobra.Command{
		Use:    doctor.ChildCommand,
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE:   func(*cobra.Command, []string) error { return doctor.RunChild() },
	}
}
