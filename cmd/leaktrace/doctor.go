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
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check that this machine can record",
		Long: `On Windows, doctor checks your rights and the free logger slots. Then it records a child that
leaks a known number of handles, and checks that the report blames the child for exactly those.

Elsewhere there is no kernel tracing, and it checks the channel to .NET programs.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return doctor.Run(cmd.Context(), cmd.OutOrStdout()) },
	}
}

func newDoctorChildCommand() *cobra.Command {
	return &cobra.Command{
		Use:    doctor.ChildCommand,
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE:   func(*cobra.Command, []string) error { return doctor.RunChild() },
	}
}
