package recordings

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"leaktrace/internal/testkit/winetest"
)

func (r *Recorder) recordUnderWine(c Case, work string) (err error) {
	leaktrace, err := r.wineExe()
	if err != nil {
		return err
	}
	prefix := <-r.prefixes
	defer func() { r.prefixes <- prefix }()
	if prefix == nil {
		if prefix, err = r.startPrefix(); err != nil {
			return err
		}
	}
	command, err := c.buildForWine(prefix)
	if err != nil {
		return err
	}
	stopLoops, err := c.overload()
	defer stopLoops()
	if err != nil {
		return err
	}
	machine, needsConsole := winetest.NewMachine(work), command[0] == winetest.PowerShell
	target := append([]string{"--"}, command...)
	if c.Way == Attach {
		pidFile := filepath.Join(work, "pid")
		program := prefix.Spawn(pidFile, strings.Join(command, " "))
		program.Dir, program.Env = work, append(program.Env, machine)
		if needsConsole {
			program = winetest.Console(program)
		}
		if err := program.Start(); err != nil {
			return err
		}
		defer end(program)
		pid, err := awaitLine(pidFile)
		if err != nil {
			return err
		}
		time.Sleep(c.headStart())
		target = []string{"--pid", pid}
	}
	recorder := prefix.Command("wine", slices.Concat([]string{leaktrace}, c.recordFlags(), target)...)
	recorder.Env = append(recorder.Env, machine)
	if needsConsole && c.Way == Launch {
		recorder = winetest.Console(recorder)
	}
	return c.runRecorder(recorder, work)
}

func (r *Recorder) startPrefix() (*winetest.Prefix, error) {
	dir, err := os.MkdirTemp(r.dir, "wine")
	if err != nil {
		return nil, err
	}
	prefix, err := winetest.Start(dir)
	if err != nil {
		prefix.Stop()
		return nil, err
	}
	return prefix, nil
}

func (c Case) buildForWine(prefix *winetest.Prefix) ([]string, error) {
	if c.Program.language() == ".ps1" {
		name := filepath.Base(c.Program.Source)
		err := copyFile(SourcePath(c.Program.Source), prefix.DriveC(name))
		return []string{winetest.PowerShell, "-NoProfile", "-NonInteractive", "-ExecutionPolicy", "Bypass", "-File", `C:\` + name}, err
	}
	// Wine takes longer to start a program, so each works for ten seconds in place of eight.
	executable, err := prefix.Install(c.sdk(), SourcePath(c.Program.Source))
	return slices.Concat([]string{executable}, c.Run.Args, []string{"10"}), err
}

func awaitLine(path string) (string, error) {
	for began := time.Now(); time.Since(began) < patience; time.Sleep(20 * time.Millisecond) {
		// It may not be there yet.
		if text, _ := os.ReadFile(path); strings.HasSuffix(string(text), "\n") {
			return strings.TrimSpace(string(text)), nil
		}
	}
	return "", errors.New("the program did not start")
}
