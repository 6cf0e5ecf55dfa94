package redact

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/parquet-go/parquet-go"

	"leaktrace/internal/symbolize/stacks"
	"leaktrace/internal/table"
	"leaktrace/trace"
)

var redactor = &Redactor{salt: []byte("a salt for the tests")}

// planted has a row of every table, with a secret wherever a recording could put one.
var planted = []table.Row{
	&table.HandleEvent{Op: table.OpCreate, Type: "File", Handle: 4},
	&table.ObjectName{HandleID: 1, Name: `\Device\HarddiskVolume3\Users\SECRET-user\secret-invoice.secret`},
	&table.StackCount{Opened: 9}, &table.TypeCount{}, &table.HandleCount{},
	&table.Unclosed{Name: `\REGISTRY\USER\S-1-5-21-secret\Software`, Confirmed: true},
	&table.Process{Name: "orders.exe", CommandLine: `orders.exe --password secret`},
	&table.Thread{Name: "worker for secret-customer"},
	&table.Mark{Name: "secret-customer logs in"},
	&table.Loss{Cause: "damaged", Detail: "secret-host.etl is cut short"},
	&table.RawStack{Addresses: []int64{1, 2}}, &table.Method{Name: "Load"}, &table.ILMap{},
	&table.Module{Name: "orders.exe", Path: `\\secret-host\secret-share\orders.exe`, PDBPath: "/home/secret-user/orders.pdb"},
	&table.Frame{Function: "run<`lambda at C:\\secret dir\\a.cpp:3:9'>", File: `C:\Users\secret-user\a.cpp`},
	&table.Symbol{Function: "run<`lambda at /secret/a.cpp:3:9'>", File: `/home/secret-user/a.cpp`},
	&table.Capability{}, &table.GC{}, &table.ManagedType{}, &table.Allocation{}, &table.Finalization{}, &table.Timer{}, &table.TimerRun{},
	&table.HeapField{}, &table.Call{}, &table.QuotaCount{}, &table.FinalizerStall{}, &table.ThreadSample{}, &table.Snapshot{}, &table.HeapObject{}, &table.HeapReference{}, &table.HeapRoot{},
	&table.Finding{
		Host: "secret-host", File: `D:\secret-project\a.cpp`, Site: "a.exe!run<`lambda at /secret/a.cpp:3:9'>",
		Stacks: []int64{1, 2}, RootPath: []string{"static Shop.Pages", "Page"},
	},
}

func encode(t *testing.T, rows ...any) []byte {
	t.Helper()
	var file bytes.Buffer
	w := parquet.NewWriter(&file, parquet.SchemaOf(rows[0]))
	for _, row := range rows {
		if err := w.Write(row); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func redactPart(t *testing.T, name string, part []byte) []byte {
	t.Helper()
	var out bytes.Buffer
	if err := redactor.Part(&out, name, bytes.NewReader(part), int64(len(part))); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func TestEveryTextColumnHasADecision(t *testing.T) {
	undecided := map[string]bool{}
	for _, each := range trace.Tables() {
		undecided[each.Name] = true
	}
	for _, row := range planted {
		delete(undecided, row.Table())
		schema := parquet.SchemaOf(row)
		if _, err := columnsToChange(row.Table(), schema); err != nil {
			t.Errorf("decide on it in rules.go: %v", err)
		}
		for column := range rules[row.Table()] {
			onlyInSummaries := column == "part" || column == "labels"
			if !onlyInSummaries && !slices.ContainsFunc(schema.Fields(), func(f parquet.Field) bool { return f.Name() == column }) {
				t.Errorf("there is a rule for %s.%s, which does not exist", row.Table(), column)
			}
		}
	}
	for name := range undecided {
		t.Errorf("add a row of %s to planted, and its text columns to rules.go", name)
	}
}

func TestNoSecretSurvivesAndAllElseDoes(t *testing.T) {
	isSecret := func(text string) bool { return strings.Contains(strings.ToLower(text), "secret") }
	values := func(part []byte) parquet.Row {
		rows := make([]parquet.Row, 1)
		if n, _ := parquet.NewReader(bytes.NewReader(part)).ReadRows(rows); n != 1 {
			t.Fatal("the row is missing")
		}
		return rows[0]
	}
	for _, row := range planted {
		part := encode(t, row)
		redacted := redactPart(t, row.Table(), part)
		if isSecret(string(redacted)) {
			t.Errorf("%s: a secret is in the file's statistics", row.Table())
		}
		if !bytes.Equal(redacted, redactPart(t, row.Table(), part)) {
			t.Errorf("%s: two runs differ, so an upload could not resume", row.Table())
		}
		before, after := values(part), values(redacted)
		for i, v := range before {
			if isSecret(after[i].String()) || !isSecret(v.String()) && !parquet.DeepEqual(v, after[i]) {
				t.Errorf("%s: %q became %q", row.Table(), v, after[i])
			}
		}
	}
}

func TestALargePartKeepsItsRowsInOrder(t *testing.T) {
	rows := make([]table.ObjectName, rowGroupRows+rememberedValues)
	for i := range rows {
		rows[i] = table.ObjectName{HandleID: table.HandleID(i), Name: strings.Repeat("x", i%7) + string(rune(0x4e00+i%20000))}
	}
	var part bytes.Buffer
	if err := parquet.Write(&part, rows, parquet.MaxRowsPerRowGroup(50000)); err != nil {
		t.Fatal(err)
	}
	redacted := redactPart(t, "object_names", part.Bytes())
	got, err := parquet.Read[table.ObjectName](bytes.NewReader(redacted), int64(len(redacted)))
	for i := range rows {
		rows[i].Name = redactor.hash(rows[i].Name)
	}
	if err != nil || !slices.Equal(got, rows) {
		t.Errorf("got %d rows of %d, or other ones: %v", len(got), len(rows), err)
	}
}

func TestAColumnFromANewerReleaseIsRefused(t *testing.T) {
	part := encode(t, &struct {
		User string `parquet:"user"`
	}{"alice"})
	err := redactor.Part(io.Discard, "processes", bytes.NewReader(part), int64(len(part)))
	if err == nil || !strings.Contains(err.Error(), "processes.user") {
		t.Errorf("got %v", err)
	}
}

func TestManifest(t *testing.T) {
	m := trace.Manifest{
		FormatVersion: 1, ID: "id", Source: "etl", OS: "Windows 10", DurationNanos: 1, HandleTracing: true, Records: 2, LostEvents: 3,
		LostBuffers: 4, Complete: true, Checkpoint: 5, Parts: map[string]int{"marks": 1}, Start: time.Unix(6, 0), Labels: map[string]string{"service": "orders"},
		Host: "secret-host", Inputs: []string{"secret-host.etl"}, Warnings: []string{"open /home/secret: denied"},
		Settings: map[string]string{"keep": "survivors", "symbols": `\\secret\symbols`, "a-new-flag": "secret"},
	}
	got := redactor.Manifest(m)
	if text, _ := json.Marshal(got); strings.Contains(string(text), "secret") || got.Settings["keep"] != "survivors" {
		t.Errorf("got %s", text)
	}
	for field, value := range reflect.ValueOf(got).Fields() {
		if value.IsZero() {
			t.Errorf("decide on Manifest.%s in rules.go, and give it a value here", field.Name)
		}
	}
	if m.Settings["a-new-flag"] != "secret" {
		t.Error("the original was changed")
	}
}

func TestWhatStaysOfAName(t *testing.T) {
	hashes := regexp.MustCompile(`~[0-9a-f]{16}`)
	for _, c := range []struct {
		rule       rule
		text, want string
	}{
		{objectName, `\Device\Afd`, `\Device\Afd`},
		{objectName, `\Device\Afd\Endpoint`, `\Device\Afd\Endpoint`},
		{objectName, `\Device\AfdOfAlice`, `\#\#`},
		{objectName, `\Device\Mup\server\share\a.txt`, `\Device\Mup\#\#\#`},
		{objectName, `\Sessions\1\BaseNamedObjects\alice`, `\Sessions\1\BaseNamedObjects\#`},
		{objectName, `/home/alice/a.txt`, `/#/#/#`},
		{objectName, "", ""},
		{codePath, `C:\Users\alice\src\orders.c`, `C:\Users\#\#\orders.c`},
		{codePath, `orders.pdb`, `orders.pdb`},
		{function, `operator/`, `operator/`},
	} {
		if got := hashes.ReplaceAllString(c.rule(redactor, c.text), "#"); got != c.want {
			t.Errorf("%s became %s, want %s", c.text, got, c.want)
		}
	}
}

func TestSystemCodeStaysSystemCode(t *testing.T) {
	isSystem := func(path string) bool {
		code := stacks.NewCodeMap()
		code.AddModule(&table.Module{Name: "a.dll", Path: path, Base: 0x1000, Size: 0x1000})
		return code.Place(&table.RawStack{Addresses: []int64{0x1800}}).Locations[0].Module.System
	}
	want := map[string]bool{
		`\SystemRoot\System32\drivers\a.dll`: true, `\??\C:\WINDOWS\a.dll`: true, `\Device\Odd Volume\Windows\WinSxS\x\a.dll`: true,
		`\WINNT\a.dll`: true, `/home/alice/shared/Microsoft.NETCore.App/8.0.1/a.dll`: true, `D:\x\host\fxr\8\a.dll`: true,
		`D:\x\shared\Microsoft.AspNetCore.App\8\a.dll`: true, `C:\Windows\assembly\x\a.dll`: false, `C:\Windows\Temp\a.dll`: false,
		`C:\Windows\Microsoft.NET\Framework\v4\Temporary ASP.NET Files\x\a.dll`: false, `C:\Windows\SystemTemp\a.dll`: false,
		`C:\Users\alice\Windows\a.dll`: false,
	}
	got := map[string]bool{}
	for path := range want {
		got[path] = isSystem(redactor.codePath(path))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestSalt(t *testing.T) {
	dir := t.TempDir()
	hashWith := func(name string) string {
		r, err := New(filepath.Join(dir, name))
		if err != nil {
			return err.Error()
		}
		return r.hash("HOST")
	}
	first := hashWith("new/salt")
	if first[0] != '~' || first != hashWith("new/salt") || first == hashWith("other") {
		t.Errorf("a salt must be kept, and be its file's own: %s", first)
	}
	salt, _ := os.ReadFile(filepath.Join(dir, "new", "salt"))
	for name, text := range map[string]string{"notepad": "\ufeff" + strings.TrimSpace(string(salt)) + "\r\n", "short": "abc"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if got := hashWith("notepad"); got != first {
		t.Errorf("the salt as Notepad saves it gives %s", got)
	}
	if got := hashWith("short"); !strings.Contains(got, "at least 16") {
		t.Errorf("a short salt gives %s", got)
	}
}
