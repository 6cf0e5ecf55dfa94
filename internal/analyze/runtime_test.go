package analyze_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"leaktrace/internal/analyze"
	"leaktrace/internal/finding"
	"leaktrace/internal/testkit/etlscript"
)

var coreclr = etlscript.Module{Path: `C:\Program Files\dotnet\shared\Microsoft.NETCore.App\10.0.0\coreclr.dll`, Base: 0x7ff0_0000_0000, Size: 0x10000}

// startThreadAt is the stack on which the runtime sets up a thread that a method has started.
func (r *runtime) startThreadAt(method string) etlscript.Stack {
	return slices.Concat(etlscript.Stack{coreclr.At(0x10)}, r.in("System.Threading.Thread.StartCore", method), etlscript.Stack{r.Exe.At(0x10)})
}

func listedFindings(t *testing.T, script func(*runtime)) []finding.Finding {
	t.Helper()
	report := diagnoseFile(t, scripted(t, etlscript.Options{}, func(a app) {
		a.Load(coreclr)
		script(newRuntime(a))
	}), false, analyze.Options{})
	return slices.DeleteFunc(report.Findings, func(f finding.Finding) bool { return !f.Verdict.NeedsAttention() })
}

// Only a collection could show whether the program has dropped its Threads or keeps them.
func TestHandlesOfThreadsAreListedIfNoCollectionRan(t *testing.T) {
	listed := listedFindings(t, func(r *runtime) {
		for range 150 {
			r.Main.Open("Event", r.startThreadAt("App.Jobs.Run"))
			r.Sleep(50 * time.Millisecond)
		}
	})
	if len(listed) != 1 || listed[0].Verdict != finding.Unclear || listed[0].Site != "app.dll!App.Jobs.Run" {
		t.Errorf("%+v", listed)
	}
}

func TestLeakedThreadsAreNotChargedForTheStartUpOfTheRuntime(t *testing.T) {
	listed := listedFindings(t, func(r *runtime) {
		for range 80 {
			r.Main.Open("Event", etlscript.Stack{coreclr.At(0x20), r.Exe.At(0x10)})
		}
		r.rounds(func() func() {
			r.Main.StartThread(r.startThreadAt("App.Jobs.Run"))
			r.Main.Open("Event", r.startThreadAt("App.Jobs.Run"))
			return nil
		})
	})
	if len(listed) != 1 || len(listed[0].Parts) != 1 || listed[0].Parts[0].Count != 150 {
		t.Errorf("%+v", listed)
	}
}

func TestHandlesOfTheRuntimeAreNotSummedOverSites(t *testing.T) {
	listed := listedFindings(t, func(r *runtime) {
		sites := 0
		r.rounds(func() func() {
			sites++
			r.Main.Open("Event", r.startThreadAt(fmt.Sprint("App.Jobs.Run", sites)))
			return nil
		})
	})
	if len(listed) != 0 {
		t.Errorf("%+v", listed)
	}
}
