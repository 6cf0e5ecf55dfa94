//go:build linux

// Command bench makes the benchmark inputs and measures the built executable on them.
// docs/performance.md gives the method and the figures.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"leaktrace/internal/testkit/dotnettest"
	"leaktrace/internal/testkit/etlscript"
	"leaktrace/internal/testkit/testenv"
)

var (
	work   = flag.String("work", filepath.Join(os.TempDir(), "leaktrace-bench"), "`folder` for the inputs, which are kept for the next run (25 GB)")
	only   = flag.String("only", "", "run the cases whose names match this `regexp`")
	runs   = flag.Int("runs", 5, "runs of each case, of which the median is shown")
	beside = flag.String("beside", "", "another leaktrace `executable`, such as a release, whose runs alternate with this one's")
	dotnet = flag.String("dotnet", "dotnet", "the .NET SDK's `program`")
)

// input makes a file at a path.
type input func(path string) error

func machine(m etlscript.Machine) input {
	return func(path string) error {
		_, err := m.Write(path)
		return err
	}
}

func recording(record func(ctx context.Context, dotnet, path string, n int) error, n int) input {
	return func(path string) error { return record(context.Background(), *dotnet, path, n) }
}

var wide = machine(etlscript.Machine{OpenAtOnce: 1e6, DistinctStacks: 1e5})

// A case imports its input. With a command it measures that instead, and TRACE stands for the result.
// One with FILE in its command reads the input itself, and is set beside the other executable's import. What follows a colon in its name is the case whose input it shares.
var cases = []struct {
	name    string
	input   input
	command []string
}{
	{name: "etl", input: machine(etlscript.Machine{})},
	{name: "etl-x10", input: machine(etlscript.Machine{Records: 100e6})},
	{name: "etl-compressed", input: machine(etlscript.Machine{Options: etlscript.Options{Compressed: true}})},
	{name: "etl-wide", input: wide},
	{name: "nettrace", input: recording(dotnettest.RecordMixed, 2e6)},
	{name: "nettrace-x10", input: recording(dotnettest.RecordMixed, 20e6)},
	{name: "heap", input: recording(dotnettest.RecordHeap, 2e6)},
	{name: "heap-x10", input: recording(dotnettest.RecordHeap, 20e6)},
	{name: "report:etl", input: machine(etlscript.Machine{}), command: []string{"report", "FILE"}},
	{name: "report:nettrace", input: recording(dotnettest.RecordMixed, 2e6), command: []string{"report", "FILE"}},
	{name: "report", input: machine(etlscript.Machine{Records: 22.6e6}), command: []string{"report", "TRACE"}},
	{name: "wide-report", input: wide, command: []string{"report", "TRACE"}},
	{name: "wide-diff", input: wide, command: []string{"diff", "TRACE", "TRACE"}},
}

func main() {
	flag.Parse()
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	wanted, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	executable, err := testenv.Build(*work)
	if err != nil {
		return err
	}
	fmt.Println("| Case | Input | Records | Time | Records a second | Peak memory | Beside: time, memory | sha256sum | First finding |\n|---|---|---|---|---|---|---|---|---|")
	for _, c := range cases {
		if !wanted.MatchString(c.name) {
			continue
		}
		path := filepath.Join(*work, c.name+".input")
		if _, shared, found := strings.Cut(c.name, ":"); found {
			path = filepath.Join(*work, shared+".input")
		} else if strings.HasPrefix(c.name, "wide-") {
			path = filepath.Join(*work, "etl-wide.input")
		}
		if err := ensure(path, c.input); err != nil {
			return fmt.Errorf("making the input of %s: %w", c.name, err)
		}
		row, err := measure(executable, path, c.command)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		fmt.Printf("| %s | %s |\n", c.name, row)
	}
	if wanted.MatchString("week") {
		return week(executable, filepath.Join(*work, "week"))
	}
	return nil
}

func ensure(path string, create input) error {
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	_ = os.Remove(path + ".partial")
	if err := create(path + ".partial"); err != nil {
		return err
	}
	return os.Rename(path+".partial", path)
}
