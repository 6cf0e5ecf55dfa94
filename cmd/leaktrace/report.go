package main

import (
	"io"

	"github.com/spf13/cobra"

	"leaktrace/agent"
	"leaktrace/internal/analyze"
	"leaktrace/internal/analyze/describe"
	"leaktrace/internal/output"
	"leaktrace/trace"
)

func init() { register(newReportCommand) }

type reportCommand struct {
	diagnosisFlags
	format, output, why string
	window              analyze.Options
	text                output.TextOptions
}

func newReportCommand() *cobra.Command {
	r := &reportCommand{format: formats[0].name}
	cmd := &cobra.Command{
		Use:   "report TRACE...",
		Short: "Print the findings of a trace, worst first",
		Example: `  leaktrace report leaktrace-orders --symbols C:\build
  leaktrace report handles.etl.zip --format html -o report.html
  leaktrace report leaktrace-orders --why 1f0c9a7d42be
  leaktrace report leaktrace-orders --from before --to after`,
		Args: cobra.MinimumNArgs(1),
		RunE: r.run,
	}
	var names []string
	for _, f := range formats {
		names = append(names, f.name)
	}
	choiceFlag(cmd, &r.format, "format", "the report's format", names...)
	flags := cmd.Flags()
	flags.StringVarP(&r.output, "output", "o", "", "write to `FILE` instead of stdout")
	flags.BoolVar(&r.text.All, "all", false, "list every site in every process, whatever its verdict")
	flags.StringVar(&r.why, "why", "", "show the numbers and the rules behind the finding with this `ID`")
	flags.BoolVar(&r.text.Allocations, "allocations", false, "add the .NET sites that allocate most to the text")
	flags.StringVar(&r.window.From, "from", "", "count only what was opened after this `MARK`, or after a time such as 90s")
	flags.StringVar(&r.window.To, "to", "", "count only what was opened before this `MARK`, or before a time such as 90s")
	r.addTo(cmd)
	cmd.MarkFlagsMutuallyExclusive("why", "format")
	return cmd
}

func (r *reportCommand) run(cmd *cobra.Command, args []string) error {
	if err := r.check(); err != nil {
		return err
	}
	if err := checkNotInput(r.output, args); err != nil {
		return err
	}
	// A temporary import needs no derived tables, and only a window needs the events of what was closed.
	whole := r.window.From == "" && r.window.To == ""
	opened, err := openTraceWith(cmd, args, agent.Options{KeepSurvivors: whole, Derive: func(*trace.Reader) error { return nil }})
	if err != nil {
		return err
	}
	defer opened.Close()
	chosen := formatNamed(r.format)
	if r.why != "" {
		chosen.write = func(w io.Writer, result *analyze.Result, _ formatOptions) error {
			return output.Why(w, result.Report, r.why)
		}
	}
	options := r.window
	options.Path = args[0]
	if options.Detail = chosen.detail; r.text.All {
		options.Detail = describe.Everything
	}
	result, err := r.analyse(cmd.Context(), cmd, opened.Reader, options)
	if err != nil {
		return err
	}
	r.sift(result.Report)
	if err := r.write(cmd.OutOrStdout(), chosen, result); err != nil {
		return err
	}
	printed := r.output == "" && r.why == "" && chosen.name == formats[0].name
	if !result.Report.Trace.Judgeable && !printed {
		newStatusLine(cmd).warn(result.Report.Notes[0])
	}
	return r.enforce(result.Report, printed)
}

func (r *reportCommand) write(stdout io.Writer, chosen format, result *analyze.Result) error {
	options := formatOptions{r.text, r.symbols.sources}
	if r.output == "" {
		options.Colour = wantsColour(stdout)
		return chosen.write(stdout, result, options)
	}
	return writeFile(r.output, func(w io.Writer) error { return chosen.write(w, result, options) })
}
