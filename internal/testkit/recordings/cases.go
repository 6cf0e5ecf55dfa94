package recordings

import (
	"fmt"
	"os"
	"path"
	"strings"
)

// System is where a program runs.
type System string

// The systems. Wine runs Microsoft's Windows .NET, and the Windows build of leaktrace.
const (
	Linux System = "linux"
	Wine  System = "wine"
)

// Way is how a recording finds its target.
type Way string

// The ways. A launch has no flags. An attach to a .NET program asks for a snapshot every two seconds.
const (
	Launch Way = "launch"
	Attach Way = "attach"
)

// Variant is one change to the usual recording, which is of .NET 10, by the default source, on a quiet machine.
type Variant string

// The variants.
const (
	Usual     Variant = ""
	Dotnet8   Variant = "net8"
	EventPipe Variant = "eventpipe"
	// Busy is recorded beside four busy loops.
	Busy Variant = "busy"
)

// Case is one recording that the corpus knows how to make.
type Case struct {
	Program *Program
	Run     *Run
	System  System
	Way     Way
	Variant Variant
}

// Cases lists every case, stored or not.
func Cases() ([]Case, error) {
	programs, err := loadPrograms()
	if err != nil {
		return nil, err
	}
	var cases []Case
	for i := range programs {
		for j := range programs[i].Runs {
			cases = append(cases, casesOf(&programs[i], &programs[i].Runs[j])...)
		}
	}
	return cases, nil
}

func casesOf(p *Program, run *Run) (cases []Case) {
	variants := []Variant{Usual, Busy}
	if p.language() == ".cs" {
		variants = append(variants, EventPipe)
		if p.runsOnDotnet8() {
			variants = append(variants, Dotnet8)
		}
	}
	for _, system := range p.Systems {
		for _, way := range run.Ways {
			for _, variant := range variants {
				cases = append(cases, Case{p, run, system, way, variant})
			}
		}
	}
	return cases
}

func (p *Program) language() string { return path.Ext(p.Source) }

// runsOnDotnet8 leaves out ASP.NET, whose version 8 conda-forge lacks for Windows, and WPF, whose version 8 crashes under Wine.
func (p *Program) runsOnDotnet8() bool {
	return !strings.HasPrefix(p.Source, "hosted/") && p.Source != "windows/web.cs" && p.Source != "windows/wpf.cs"
}

// Name is the program's source without its extension.
func (p *Program) Name() string { return strings.TrimSuffix(p.Source, p.language()) }

// Name reads "dotnet/watcher.bug.wine.launch", followed by any variant.
func (c Case) Name() string {
	name := fmt.Sprintf("%s.%s.%s.%s", c.Program.Name(), c.Run.Name, c.System, c.Way)
	if c.Variant != Usual {
		name += "." + string(c.Variant)
	}
	return name
}

// Archive is where the case's recording is stored, if it is.
func (c Case) Archive() string { return testdata("traces", c.Name()+".tar.gz") }

// Golden is where the report on the stored recording is.
func (c Case) Golden() string { return testdata("golden", c.Name()+".txt") }

// Stored is true if the project holds a recording of the case.
func (c Case) Stored() bool {
	_, err := os.Stat(c.Archive())
	return err == nil
}
