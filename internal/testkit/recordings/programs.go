// Package recordings is the corpus of real programs: their true answers, recordings of them, and the score of a report.
// docs/corpus.md says how to use it.
package recordings

import (
	"fmt"
	"os"
	"path/filepath"

	"go.yaml.in/yaml/v3"

	"leaktrace/internal/finding"
	"leaktrace/internal/testkit/testenv"
)

// Program is an entry of testdata/programs/answers.yaml.
type Program struct {
	// Source is its path below that folder.
	Source string
	// Systems are those on which it runs. The default is Linux.
	Systems []System
	// Thing says what leaks, and Fix what a maintainer would change.
	Thing, Fix string
	// Build is a shell command that makes $OUT from $SOURCE. The default depends on the language.
	Build string
	// Bug stands for two Runs: "bug", which has this one, and "fixed".
	Bug  *Bug
	Runs []Run
}

// Run is one way to run a program. It is healthy if it has no Bugs.
type Run struct {
	Name string
	// Args are its arguments, in which $OUT is what was built. The default is its Name.
	Args []string
	// Build replaces the program's.
	Build string
	// Under is a command that runs the program in its turn.
	Under []string
	// Ways are those in which it can be recorded. The default is both.
	Ways []Way
	// Unprivileged has it recorded without the rights for perf events.
	Unprivileged bool
	// Alone keeps other recordings from running beside one that takes the whole machine.
	Alone bool
	Bugs  []Bug
}

// Bug is what one finding must say.
type Bug struct {
	// Verdicts are the fair ones.
	Verdicts []finding.Verdict
	// At holds pieces of the lines that may be blamed. The default is the mark LEAK.
	At []string
	// Library is a dependency whose function may be blamed too, because no frame of the program's is on the stack.
	Library string
	// Type takes the place of a line, where leaktrace cannot know one: it is the type that the finding must have.
	Type string
	// Count is how many a launch must count, where every run leaks as many.
	Count int64
	// Peer is true if another process really holds the other end of each leaked connection.
	Peer bool
	// OrNoVerdict accepts a report that says that it cannot judge.
	OrNoVerdict bool `yaml:"or-no-verdict"`
}

func testdata(parts ...string) string {
	return filepath.Join(testenv.Root(), "internal", "testkit", "recordings", "testdata", filepath.Join(parts...))
}

// SourcePath is where a program's source is, given its path below testdata/programs.
func SourcePath(source string) string { return testdata("programs", filepath.FromSlash(source)) }

func loadPrograms() ([]Program, error) {
	file, err := os.Open(SourcePath("answers.yaml"))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	decoder := yaml.NewDecoder(file)
	decoder.KnownFields(true)
	var programs []Program
	if err := decoder.Decode(&programs); err != nil {
		return nil, fmt.Errorf("%s: %w", file.Name(), err)
	}
	for i := range programs {
		programs[i].fillDefaults()
	}
	return programs, nil
}

func (p *Program) fillDefaults() {
	if p.Systems == nil {
		p.Systems = []System{Linux}
	}
	if p.Bug != nil {
		p.Runs = []Run{{Name: "bug", Bugs: []Bug{*p.Bug}}, {Name: "fixed"}}
	}
	for i := range p.Runs {
		run := &p.Runs[i]
		if run.Args == nil {
			run.Args = []string{run.Name}
		}
		if run.Ways == nil {
			run.Ways = []Way{Launch, Attach}
		}
	}
}
