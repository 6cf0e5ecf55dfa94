// Package winetest makes a Windows machine out of Wine: a prefix with the stand-in for ETW in testdata/standin,
// and Microsoft's own builds of .NET and PowerShell.
package winetest

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"leaktrace/internal/testkit/testenv"
)

const (
	compiler = "x86_64-w64-mingw32-gcc"
	objdump  = "x86_64-w64-mingw32-objdump"
)

// Tools are the programs that a Prefix needs on PATH.
var Tools = []string{"wine", "wineserver", compiler, objdump, "dotnet8", "dotnet10", "dotnet8.exe", "dotnet10.exe", "pwsh.exe", "script"}

// Prefix is a running Wine. It has room for one ETW recording at a time.
type Prefix struct {
	dir string
	// desktop is the input of the helper that keeps Wine's desktop running.
	desktop io.Closer
}

// Start makes a prefix in dir, which must exist, and boots it. Call Stop even after an error.
func Start(dir string) (*Prefix, error) {
	p := &Prefix{dir: dir}
	for _, step := range []func() error{p.create, p.installStandin, p.installHelpers, p.installDotnet, p.boot} {
		if err := step(); err != nil {
			return p, err
		}
	}
	return p, nil
}

// Stop ends the prefix's server and every program in it.
func (p *Prefix) Stop() {
	if p.desktop != nil {
		p.desktop.Close()
	}
	_ = p.Run("wineserver", "-k") // it fails if none is running
	_ = p.Run("wineserver", "-w")
}

// Command prepares a program of this machine, such as wine itself, to run with the prefix.
func (p *Prefix) Command(name string, arguments ...string) *exec.Cmd {
	cmd := exec.Command(name, arguments...)
	cmd.Env = append(os.Environ(), "WINEPREFIX="+filepath.Join(p.dir, "prefix"), "WINEDEBUG=-all", "DISPLAY=", "LC_ALL=C.UTF-8",
		"WINEDLLOVERRIDES=mshtml,winemenubuilder.exe,winedbg.exe=;sechost,cmd.exe,powershell.exe=n,b", `DOTNET_ROOT=C:\dotnet`,
		"DOTNET_CLI_TELEMETRY_OPTOUT=1", "POWERSHELL_TELEMETRY_OPTOUT=1", "POWERSHELL_UPDATECHECK=Off")
	return cmd
}

// Run runs a Command to its end.
func (p *Prefix) Run(name string, arguments ...string) error {
	return p.run(p.Command(name, arguments...))
}

// run gives the command a file to write to, since the daemons that Wine starts would keep a pipe open.
func (p *Prefix) run(cmd *exec.Cmd) error {
	log, err := os.CreateTemp(p.dir, "log")
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Run(); err != nil {
		output, _ := os.ReadFile(log.Name())
		return fmt.Errorf("%v: %w\n%s", cmd, err, output)
	}
	return nil
}

// CompileC builds a Windows program or library.
func (p *Prefix) CompileC(output string, arguments ...string) error {
	// GCC 12 takes the headers' reads through the GS register for null pointers.
	return p.Run(compiler, slices.Concat([]string{"-O1", "-Wall", "-Werror", "-Wno-array-bounds", "-o", output}, arguments)...)
}

// DriveC is the path on this machine of something on the prefix's drive C.
func (p *Prefix) DriveC(parts ...string) string {
	return filepath.Join(p.dir, "prefix", "drive_c", filepath.Join(parts...))
}

// System32 is the path on this machine of one of Windows' own files.
func (p *Prefix) System32(name string) string { return p.DriveC("windows", "system32", name) }

// DOSPath is the name under Wine of an absolute path on this machine.
func DOSPath(path string) string { return "Z:" + strings.ReplaceAll(path, "/", `\`) }

// NewMachine returns the variable that puts a program on a freshly started Windows, as far as ETW can tell. Its state is kept in dir.
func NewMachine(dir string) string {
	return "STANDIN_MACHINE=" + DOSPath(filepath.Join(dir, "machine"))
}

// Console gives a Command a terminal, without which PowerShell exits at once.
func Console(cmd *exec.Cmd) *exec.Cmd {
	var words []string
	for _, argument := range cmd.Args {
		words = append(words, "'"+strings.ReplaceAll(argument, "'", `'\''`)+"'")
	}
	console := exec.Command("script", "-qec", "stty cols 500 rows 100; "+strings.Join(words, " "), os.DevNull)
	console.Dir, console.Env = cmd.Dir, cmd.Env
	console.Env = append(console.Env, "SHELL=/bin/sh")
	return console
}

func testdata(parts ...string) string {
	return filepath.Join(testenv.Root(), "internal", "testkit", "winetest", "testdata", filepath.Join(parts...))
}

func (p *Prefix) create() error {
	defer p.Stop()
	// Wine would offer to download its own .NET. Later the library must be there, or Microsoft's hangs.
	boot := p.Command("wine", "wineboot")
	boot.Env = append(boot.Env, "WINEDLLOVERRIDES=mscoree,mshtml,winemenubuilder.exe=")
	return errors.Join(
		p.run(boot),
		p.Run("wine", "winecfg", "-v", "win10"),
		// This driver makes windows without a display.
		p.setRegistry(`Drivers`, "Graphics", "null"),
	)
}

func (p *Prefix) setRegistry(key, name, value string) error {
	return p.Run("wine", "reg", "add", `HKCU\Software\Wine\`+key, "/v", name, "/d", value, "/f")
}

func (p *Prefix) installHelpers() error {
	return errors.Join(
		os.Remove(p.System32("cmd.exe")),
		p.CompileC(p.System32("cmd.exe"), testdata("helpers", "cmd.c")),
		p.CompileC(p.System32("spawn.exe"), testdata("helpers", "spawn.c")),
		p.CompileC(p.System32("desktop.exe"), testdata("helpers", "desktop.c")),
		p.CompileC(p.System32("bcryptprimitives.dll"), "-shared", testdata("helpers", "prng.c")),
	)
}

// boot leaves the server up between programs. If this process is killed, it leaves by itself.
func (p *Prefix) boot() error {
	if err := errors.Join(p.Run("wineserver", "-p10"), p.Run("wine", "wineboot")); err != nil {
		return err
	}
	desktop := p.Command("wine", "desktop.exe")
	input, inErr := desktop.StdinPipe()
	output, outErr := desktop.StdoutPipe()
	if err := errors.Join(inErr, outErr, desktop.Start()); err != nil {
		return err
	}
	p.desktop = input
	if _, err := bufio.NewReader(output).ReadString('\n'); err != nil {
		return fmt.Errorf("starting Wine's desktop: %w", err)
	}
	go func() { _ = desktop.Wait() }() // Stop ends it
	return nil
}

// Spawn prepares a Windows command line to run in the background. Its process id appears in pidFile, as one line.
func (p *Prefix) Spawn(pidFile, commandLine string) *exec.Cmd {
	cmd := p.Command("wine", "spawn.exe", DOSPath(pidFile))
	cmd.Env = append(cmd.Env, "SPAWN="+commandLine)
	return cmd
}
