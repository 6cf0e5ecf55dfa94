package etw_test

import (
	"path/filepath"
	"testing"

	"leaktrace/etw"
	"leaktrace/event"
	"leaktrace/internal/testkit/etlscript"
)

func BenchmarkReadScripted(b *testing.B) {
	for _, c := range []struct {
		name    string
		options etlscript.Options
	}{
		{"plain", etlscript.Options{}},
		{"compressed", etlscript.Options{Compressed: true}},
		{"split", etlscript.Options{Stacks: etlscript.Split}},
		{"64cpus", etlscript.Options{CPUs: 64}},
	} {
		b.Run(c.name, func(b *testing.B) {
			path := filepath.Join(b.TempDir(), "machine.etl")
			if _, err := (etlscript.Machine{Options: c.options, Records: 1_000_000}).Write(path); err != nil {
				b.Fatal(err)
			}
			benchmarkRead(b, path)
		})
	}
}

func BenchmarkReadReal(b *testing.B) {
	benchmarkRead(b, sharedETL(b, "windows/net.4.5.2.x64.etl.zip"))
}

func benchmarkRead(b *testing.B, path string) {
	b.ReportAllocs()
	var records int64
	for b.Loop() {
		f, err := etw.Open(path)
		if err != nil {
			b.Fatal(err)
		}
		if err := f.Read(b.Context(), func(event.Event) {}); err != nil {
			b.Fatal(err)
		}
		records += f.Info().Records
		f.Close()
	}
	b.ReportMetric(float64(b.Elapsed())/float64(records), "ns/record")
}
