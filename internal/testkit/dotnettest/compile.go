package dotnettest

import (
	"bytes"
	"crypto/sha256"
	"debug/pe"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"leaktrace/internal/testkit/testenv"
)

const (
	coreFramework    = "Microsoft.NETCore.App"
	webFramework     = "Microsoft.AspNetCore.App"
	desktopFramework = "Microsoft.WindowsDesktop.App"
)

// Compile builds a program of one C# file, which needs no project. Its symbols place the file in /src.
// The same build runs on Linux and on Windows, unless it uses WinForms or WPF.
func Compile(sdk, source string) (Program, error) {
	text, err := os.ReadFile(source)
	if err != nil {
		return Program{}, err
	}
	dotnet, err := exec.LookPath(sdk)
	if err != nil {
		return Program{}, err
	}
	framework := frameworkOf(text)
	compiler, references, err := findCompiler(sdk, framework)
	if err != nil {
		return Program{}, err
	}
	name := strings.TrimSuffix(filepath.Base(source), ".cs")
	hash := sha256.Sum256(fmt.Append(text, compiler, references))
	built, err := cached(fmt.Sprintf("%s-%.8x", name, hash), func(output string) error {
		arguments := []string{
			compiler, "-nologo", "-noconfig", "-nostdlib", "-optimize", "-deterministic", "-debug:portable", "-warn:0",
			"-pathmap:" + filepath.Dir(source) + "=/src," + output + "=/src", "-out:" + filepath.Join(output, name+".dll"),
			"-reference:" + strings.Join(references, ","), source,
		}
		if err := runSDK(exec.Command(dotnet, arguments...)); err != nil {
			return err
		}
		version := strings.TrimPrefix(sdk, "dotnet") + ".0.0"
		config, err := json.Marshal(map[string]any{"runtimeOptions": map[string]any{
			"framework":        map[string]string{"name": framework, "version": version},
			"configProperties": map[string]bool{"System.Globalization.Invariant": framework != desktopFramework},
		}})
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(output, name+".runtimeconfig.json"), config, 0o600)
	})
	return Program{dotnet, filepath.Join(built, name+".dll")}, err
}

func frameworkOf(source []byte) string {
	switch {
	case bytes.Contains(source, []byte("using System.Windows")):
		return desktopFramework
	case bytes.Contains(source, []byte("using Microsoft.AspNetCore")), bytes.Contains(source, []byte("using Microsoft.Extensions")):
		return webFramework
	}
	return coreFramework
}

// listedSDK matches a line of `dotnet --list-sdks`.
var listedSDK = regexp.MustCompile(`(\S+) \[(.*)\]`)

func findCompiler(sdk, framework string) (compiler string, references []string, err error) {
	listing, err := exec.Command(sdk, "--list-sdks").Output()
	match := listedSDK.FindStringSubmatch(string(listing))
	if match == nil {
		return "", nil, fmt.Errorf("%s lists no SDK: %w", sdk, err)
	}
	version, folder := match[1], match[2]
	patterns := []string{filepath.Join(folder, "..", "packs", coreFramework+".Ref", "*", "ref", "*", "*.dll")}
	switch framework {
	case webFramework:
		patterns = append(patterns, strings.Replace(patterns[0], coreFramework, webFramework, 1))
	case desktopFramework:
		// No SDK for Linux has these, so the Windows runtime's own assemblies serve.
		windows, err := testenv.ToolFolder(sdk + ".exe")
		if err != nil {
			return "", nil, err
		}
		patterns = append(patterns, filepath.Join(windows, "shared", framework, "*", "*.dll"))
	}
	byName := map[string]string{}
	for _, pattern := range patterns {
		paths, _ := filepath.Glob(pattern) // the compiler names what is missing
		for _, path := range paths {
			if isAssembly(path) {
				byName[filepath.Base(path)] = path
			}
		}
	}
	return filepath.Join(folder, version, "Roslyn", "bincore", "csc.dll"), slices.Sorted(maps.Values(byName)), nil
}

func isAssembly(path string) bool {
	file, err := pe.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	header, wide := file.OptionalHeader.(*pe.OptionalHeader64)
	return !wide || header.DataDirectory[pe.IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR].Size > 0
}

// Steps is the source of a program that leaks exactly as its arguments say.
func Steps() string {
	return filepath.Join(testenv.Root(), "internal", "testkit", "dotnettest", "testdata", "steps.cs")
}
