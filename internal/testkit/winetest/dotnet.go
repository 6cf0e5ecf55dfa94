package winetest

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"leaktrace/internal/testkit/dotnettest"
	"leaktrace/internal/testkit/testenv"
)

// Where Microsoft's programs are in a Prefix.
const (
	Dotnet     = `C:\dotnet\dotnet.exe`
	PowerShell = `C:\pwsh\pwsh.exe`
)

// installDotnet links the runtimes side by side, as their installers place them.
func (p *Prefix) installDotnet() error {
	older, olderErr := testenv.ToolFolder("dotnet8.exe")
	newest, newestErr := testenv.ToolFolder("dotnet10.exe")
	shell, shellErr := testenv.ToolFolder("pwsh.exe")
	if err := errors.Join(olderErr, newestErr, shellErr); err != nil {
		return err
	}
	errs := []error{link(shell, p.DriveC("pwsh"))}
	for _, name := range []string{"dotnet.exe", "host", "sdk"} {
		errs = append(errs, link(filepath.Join(newest, name), p.DriveC("dotnet", name)))
	}
	for _, root := range []string{older, newest} {
		frameworks, err := filepath.Glob(filepath.Join(root, "shared", "*", "*"))
		errs = append(errs, err)
		for _, framework := range frameworks {
			errs = append(errs, link(framework, p.DriveC("dotnet", strings.TrimPrefix(framework, root))))
		}
	}
	return errors.Join(errs...)
}

func link(target, name string) error {
	return errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.Symlink(target, name))
}

// Install compiles one C# file with one of dotnettest.SDKs, gives it an executable, and returns the path of that under Wine.
func (p *Prefix) Install(sdk, source string) (string, error) {
	program, err := dotnettest.Compile(sdk, source)
	if err != nil {
		return "", err
	}
	name := strings.TrimSuffix(filepath.Base(program.DLL), ".dll")
	dir := p.DriveC("apps", sdk, name)
	executable := fmt.Sprintf(`C:\apps\%s\%s\%[2]s.exe`, sdk, name)
	if _, err := os.Stat(dir); err == nil {
		return executable, nil
	}
	if err := os.CopyFS(dir, os.DirFS(filepath.Dir(program.DLL))); err != nil {
		return "", err
	}
	return executable, errors.Join(p.writeHost(filepath.Join(dir, name+".exe"), name+".dll"), p.adapt(dir, name))
}

// writeHost makes an application host as the SDK does: it puts the assembly's name in place of a marker.
func (p *Prefix) writeHost(path, assembly string) error {
	const marker = "c3ab8ff13720e8ad9047dd39466b3c8974e592c2fa383d4a3960714caef0c4f2"
	templates, _ := filepath.Glob(p.DriveC("dotnet", "sdk", "*", "AppHostTemplate", "apphost.exe"))
	if len(templates) == 0 {
		return errors.New("dotnet10.exe has no SDK, and so no application host")
	}
	host, err := os.ReadFile(templates[0])
	if err != nil {
		return err
	}
	padded := make([]byte, len(marker))
	copy(padded, assembly)
	return os.WriteFile(path, bytes.Replace(host, []byte(marker), padded, 1), 0o700)
}

// adapt works around two things in which Wine 8 falls short, with or without tracing.
func (p *Prefix) adapt(dir, name string) error {
	path := filepath.Join(dir, name+".runtimeconfig.json")
	config, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	// .NET 10 crashes there when a stub that it emitted for reflection is collected.
	const properties = `"configProperties":{`
	config = bytes.Replace(config, []byte(properties), []byte(properties+`"Switch.System.Reflection.ForceInterpretedInvoke":true,`), 1)
	if bytes.Contains(config, []byte("WindowsDesktop")) {
		// On Windows 10, WinForms would call GetThreadDpiHostingBehavior, which Wine lacks.
		err = p.setRegistry(`AppDefaults\`+name+".exe", "Version", "win81")
	}
	return errors.Join(err, os.WriteFile(path, config, 0o600))
}
