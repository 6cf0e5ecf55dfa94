package reports_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"
	"github.com/xeipuuv/gojsonschema"

	"leaktrace/internal/testkit/etlscript"
	"leaktrace/internal/testkit/testenv"
)

// validSARIF checks a file against OASIS's schema of SARIF 2.1.0. The library holds that, but would check only its own rewriting of the file.
func validSARIF(t *testing.T, text string) []*sarif.Result {
	t.Helper()
	list := exec.Command(testenv.Tool(t, "go"), "list", "-f", "{{.Dir}}", reflect.TypeFor[sarif.Report]().PkgPath())
	list.Dir = testenv.Root()
	source := read(t, filepath.Join(strings.TrimSpace(testenv.Run(t, list).Stdout), "schema.go"))
	schema := source[strings.Index(source, "`")+1 : strings.LastIndex(source, "`")]
	result, err := gojsonschema.Validate(gojsonschema.NewStringLoader(schema), gojsonschema.NewStringLoader(text))
	if err != nil {
		t.Fatal(err)
	}
	report, err := sarif.FromString(text)
	if err != nil || !result.Valid() {
		t.Fatalf("%v and %v in:\n%.3000s", err, result.Errors(), text)
	}
	return report.Runs[0].Results
}

func TestPathsStartAtTheRepository(t *testing.T) {
	checkout := t.TempDir()
	for _, folder := range []string{".git", "sawtooth", "build"} {
		if err := os.Mkdir(filepath.Join(checkout, folder), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.WriteFile(filepath.Join(checkout, "sawtooth", "Program.cs"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	t.Chdir(filepath.Join(checkout, "build"))
	leaktrace(t, 0, "import", example, "-o", "trace", "--report", "leaks.sarif", "--report", "markdown=comment")
	at := validSARIF(t, read(t, "leaks.sarif"))[0].Locations[0].PhysicalLocation
	if *at.ArtifactLocation.URI != "sawtooth/Program.cs" || *at.Region.StartLine != 8 {
		t.Errorf("the result is at %s:%d", *at.ArtifactLocation.URI, *at.Region.StartLine)
	}
	contains(t, read(t, "comment"), "### UNDISPOSED: 481 FileStreams", "- Line: `sawtooth/Program.cs:8`")
}

func TestTextFromATraceStaysTextInAPullRequest(t *testing.T) {
	const name = "@all ![x](//a) <img> `b`\n# c"
	file := etlscript.File(t, etlscript.Options{}, func(s *etlscript.Script) {
		app := s.Running("@team[1].exe", 100)
		for range 60 {
			app.Main.Open("Event", app.Stack(0x1010)).Named(name)
			s.Sleep(time.Second)
		}
	})
	contains(t, leaktrace(t, 0, "report", file, "--format", "markdown").Stdout, "in `@team[1].exe` (pid", "`` @all ![x](//a) <img> `b`\\x0a# c ×60 ``")
	results := validSARIF(t, leaktrace(t, 0, "report", file, "--format", "sarif").Stdout)
	contains(t, *results[0].Message.Text, `@team\[1\].exe`)
}

func TestAComparisonAsSARIF(t *testing.T) {
	before := scripted(t, map[string]bool{"Event": true, "File": true, "Section": false})
	after := scripted(t, map[string]bool{"Event": true, "File": false, "Section": true})
	var states []string
	for _, result := range validSARIF(t, leaktrace(t, 0, "diff", before, after, "--format", "sarif").Stdout) {
		states = append(states, *result.BaselineState)
	}
	if got := strings.Join(states, " "); got != "new unchanged" {
		t.Error(got)
	}
	if results := validSARIF(t, leaktrace(t, 0, "report", scripted(t, map[string]bool{"File": false}), "--format", "sarif").Stdout); len(results) != 0 {
		t.Errorf("a healthy program has %d results", len(results))
	}
}
