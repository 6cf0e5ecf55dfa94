//go:build linux && amd64

// Package wine runs the unchanged Windows executable under Wine, against the stand-in for ETW.
package wine

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"leaktrace/internal/testkit/testenv"
	"leaktrace/internal/testkit/winetest"
)

var (
	// root holds the prefix and the programs, which all tests share.
	root   string
	prefix *winetest.Prefix
)

func TestMain(m *testing.M) {
	var err error
	if root, err = os.MkdirTemp("", "leaktrace-wine-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(root)
	m.Run()
	if prefix != nil {
		prefix.Stop()
	}
}

var startPrefix = sync.OnceValue(func() (err error) {
	if _, err = testenv.Build(root, "GOOS=windows", "GOARCH=amd64"); err == nil {
		prefix, err = winetest.Start(root)
	}
	return err
})

var buildPrograms = sync.OnceValue(func() error {
	return errors.Join(
		prefix.CompileC(program("leaky"), "-Wl,--pdb="+filepath.Join(root, "leaky.pdb"), "testdata/leaky.c", "-lgdi32"),
		prefix.CompileC(program("dwarf"), "-g", "testdata/leaky.c", "-lgdi32"),
		prefix.CompileC(program("windowed"), "-mwindows", "testdata/leaky.c"),
		prefix.CompileC(program("managed"), "testdata/managed.c", "testdata/runtime.c"),
		prefix.Run("cp", program("leaky"), program("büro")),
		prefix.Run("cp", program("leaky"), program("bystander")),
		prefix.Run("cp", program("managed"), program("neighbour")),
	)
})

func prepare(t testing.TB) {
	t.Helper()
	for _, tool := range winetest.Tools {
		testenv.Tool(t, tool)
	}
	if err := startPrefix(); err != nil {
		t.Fatal(err)
	}
	if err := buildPrograms(); err != nil {
		t.Fatal(err)
	}
}

func program(name string) string { return filepath.Join(root, name+".exe") }
