package recordings

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"leaktrace/internal/testkit/dotnettest"
)

// language says how its programs are built and run on Linux. $SOURCE is the source, $OUT what is built, and $NAME its name.
type language struct {
	build   string
	command []string
}

var languages = map[string]language{
	".c":      {"gcc -O2 -g -pthread -o $OUT $SOURCE", []string{"$OUT"}},
	".go":     {"go build -o $OUT $SOURCE", []string{"$OUT"}},
	".java":   {"javac -g $SOURCE", []string{"java", "-cp", ".", "$NAME"}},
	".js":     {"", []string{"node", "$SOURCE"}},
	".py":     {"", []string{"python3", "$SOURCE"}},
	".sh":     {"", []string{"bash", "$SOURCE"}},
	".csproj": {"", []string{"dotnet10", "build", "$SOURCE"}},
}

func (c Case) sdk() string {
	if c.Variant == Dotnet8 {
		return "dotnet8"
	}
	return "dotnet10"
}

func (c Case) isDotnet() bool {
	return slices.Contains([]string{".cs", ".csproj", ".ps1"}, c.Program.language())
}

// buildForLinux puts the program in dir, so that no other folder of this machine is in its symbols, and returns its command line.
func (c Case) buildForLinux(dir string) ([]string, error) {
	if c.Program.language() == ".cs" {
		program, err := dotnettest.Compile(c.sdk(), SourcePath(c.Program.Source))
		if err != nil {
			return nil, err
		}
		built := filepath.Dir(program.DLL)
		program.DLL = filepath.Join(dir, filepath.Base(program.DLL))
		return slices.Concat(c.Run.Under, program.Command(c.Run.Args...)), os.CopyFS(dir, os.DirFS(built))
	}
	name := filepath.Base(c.Program.Name())
	variables := map[string]string{
		"NAME": name, "OUT": filepath.Join(dir, name), "SOURCE": filepath.Join(dir, filepath.Base(c.Program.Source)), "PROGRAMS": SourcePath(""),
	}
	if err := copyFile(SourcePath(c.Program.Source), variables["SOURCE"]); err != nil {
		return nil, err
	}
	language := languages[c.Program.language()]
	build := exec.Command("sh", "-ec", cmp.Or(c.Run.Build, c.Program.Build, language.build))
	build.Dir, build.Env = dir, os.Environ()
	for name, value := range variables {
		build.Env = append(build.Env, name+"="+value)
	}
	if output, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", strings.Join(build.Args, " "), err, output)
	}
	command := slices.Concat(c.Run.Under, language.command, c.Run.Args)
	for i, word := range command {
		command[i] = os.Expand(word, func(name string) string { return variables[name] })
	}
	return command, nil
}

func copyFile(from, to string) error {
	content, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return os.WriteFile(to, content, 0o755)
}
