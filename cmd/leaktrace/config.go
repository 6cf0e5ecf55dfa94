package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"
)

const mostConfigBytes = 1 << 20

// readConfig sets flags from a YAML file, and moves to its folder: a service starts in no useful one.
func readConfig(path string, flags *pflag.FlagSet, check func(name, value string) error) error {
	if flags.NFlag() > 1 {
		return errors.New("give either --config or other flags")
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Size() > mostConfigBytes {
		return fmt.Errorf("%s is larger than the 1 MiB that a config file may be", path)
	}
	var document yaml.Node
	if err := yaml.NewDecoder(file).Decode(&document); errors.Is(err, io.EOF) {
		return fmt.Errorf("%s is empty: it needs at least a line such as \"name: orders\"", path)
	} else if err != nil {
		return fmt.Errorf("%s, %s", path, strings.TrimPrefix(err.Error(), "yaml: "))
	}
	if err := os.Chdir(filepath.Dir(path)); err != nil {
		return err
	}
	return configFile{path, flags, check}.apply(document.Content[0])
}

type configFile struct {
	path  string
	flags *pflag.FlagSet
	check func(name, value string) error
}

// apply reports every mistake, not only the first.
func (c configFile) apply(settings *yaml.Node) error {
	var mistakes []error
	note := func(at *yaml.Node, format string, args ...any) {
		mistakes = append(mistakes, fmt.Errorf("%s, line %d: %s", c.path, at.Line, fmt.Sprintf(format, args...)))
	}
	if settings.Kind != yaml.MappingNode {
		note(settings, "write each setting as in \"name: orders\"")
		return mistakes[0]
	}
	lines := map[string]int{}
	for i := 0; i < len(settings.Content); i += 2 {
		key, value := settings.Content[i], settings.Content[i+1]
		flag := c.flags.Lookup(key.Value)
		switch {
		case flag == nil || flag.Name == "config" || flag.Name == "help":
			note(key, "there is no setting %q", key.Value)
		case lines[flag.Name] > 0:
			note(key, "%s was already set on line %d", flag.Name, lines[flag.Name])
		default:
			lines[flag.Name] = key.Line
			for _, item := range itemsOf(value) {
				if err := c.set(flag, item, value.Kind != yaml.ScalarNode); err != nil {
					note(item, "%s: %v", flag.Name, err)
				}
			}
		}
	}
	return errors.Join(mistakes...)
}

func (c configFile) set(flag *pflag.Flag, item *yaml.Node, several bool) error {
	_, isList := flag.Value.(pflag.SliceValue)
	switch {
	case item.Kind != yaml.ScalarNode || item.Value == "":
		return errors.New("a plain value is needed here")
	case several && !isList && !strings.Contains(flag.Usage, "repeatable"):
		return errors.New("it takes one value, not a list")
	}
	if err := flag.Value.Set(item.Value); err != nil {
		return err
	}
	return c.check(flag.Name, item.Value)
}

// itemsOf spreads a list, and turns the pairs of a map into KEY=VALUE.
func itemsOf(value *yaml.Node) (items []*yaml.Node) {
	switch value.Kind {
	case yaml.SequenceNode:
		return value.Content
	case yaml.MappingNode:
		for i := 0; i < len(value.Content); i += 2 {
			key := value.Content[i]
			items = append(items, &yaml.Node{Kind: key.Kind, Line: key.Line, Value: key.Value + "=" + value.Content[i+1].Value})
		}
		return items
	}
	return []*yaml.Node{value}
}
