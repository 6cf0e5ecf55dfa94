package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"leaktrace/internal/analyze"
	"leaktrace/internal/symbolize"
	"leaktrace/internal/symbolize/locate"
)

const symbolPathVariable = "_NT_SYMBOL_PATH"

// symbolFlags says where symbols and sources are. Its flags are checked as they are parsed, so that a typo costs no recording.
type symbolFlags struct {
	path     locate.Path
	sources  string
	fetchAll bool
}

func (s *symbolFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Func("symbols", "look for PDBs and debug files in `PATH`: a folder, a file or srv*CACHE*URL (repeatable; "+symbolPathVariable+" is searched too)", s.path.Add)
	flags.BoolVar(&s.fetchAll, "all-symbols", false, "ask symbol servers for every module, not only for those in findings")
	flags.Func("source", "print each finding's line from the sources under `DIR`", func(dir string) error {
		if info, err := os.Stat(dir); err != nil || !info.IsDir() {
			return errors.New("there is no such folder")
		}
		s.sources = dir
		return nil
	})
	_ = cmd.MarkFlagDirname("source")
}

// resolver returns the symbols for one diagnosis.
func (s *symbolFlags) resolver(cmd *cobra.Command) analyze.Symbols {
	options := locate.Options{Path: s.path}
	if err := options.Path.Inherit(os.Getenv(symbolPathVariable)); err != nil {
		newStatusLine(cmd).warn(fmt.Sprintf("%s is ignored: %v", symbolPathVariable, err))
	}
	if err := options.Path.InheritDebuginfod(os.Getenv("DEBUGINFOD_URLS")); err != nil {
		newStatusLine(cmd).warn("DEBUGINFOD_URLS is ignored: " + err.Error())
	}
	if terminalWidth(cmd.ErrOrStderr()) > 0 {
		options.Progress = cmd.ErrOrStderr()
	}
	return &symbolize.Resolver{Locator: locate.New(options), FetchAll: s.fetchAll, Sources: s.sources}
}
