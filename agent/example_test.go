package agent_test

import (
	"context"
	"fmt"
	"log"

	"leaktrace/agent"
)

func ExampleAnalyze() {
	analysis, err := agent.Analyze(context.Background(), "../examples/sawtooth.nettrace.zip", agent.AnalyzeOptions{})
	if err != nil {
		log.Fatal(err)
	}
	for _, f := range analysis.Findings {
		if f.Verdict.NeedsAttention() {
			fmt.Printf("%s: %d %s from %s, line %d\n", f.Verdict, f.Finalized, f.Type, f.Stack[0].Function, f.Stack[0].Line)
		}
	}
	for _, process := range analysis.Coverage {
		for _, gap := range process.NotChecked {
			fmt.Printf("not checked in %s: %s\n", process.Process, gap.What)
		}
	}
	// Output:
	// undisposed: 481 SafeFileHandle from Sawtooth.StatusPoller.Poll, line 8
	// not checked in sawtooth: handles that stay open
	// not checked in sawtooth: threads
	// not checked in sawtooth: timers
	// not checked in sawtooth: managed objects
	// not checked in sawtooth: native memory
}
