package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"leaktrace/internal/safe/plain"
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
	data, err := io.ReadAll(io.LimitReader(file, mostConfigBytes+1))
	if err != nil {
		return err
	} else if len(data) > mostConfigBytes {
		return fmt.Errorf("%s is larger than the 1 MiB that a config file may be", path)
	}
	c := configFile{path: path, flags: flags, check: check, lines: map[string]int{}}
	documents, err := c.parse(string(plain.Decode(data)))
	if err != nil {
		return err
	}
	if err := os.Chdir(filepath.Dir(path)); err != nil {
		return err
	}
	var mistakes []error
	for _, settings := range documents {
		mistakes = append(mistakes, c.apply(settings))
	}
	return errors.Join(mistakes...)
}

// loneBackslash finds one between double quotes, where YAML takes it for the start of an escape.
var loneBackslash = regexp.MustCompile(`^(?:[^"'#]|'[^']*'|"(?:[^"\\]|\\\\)*")*"(?:[^"\\]|\\\\)*\\(?:[^\\]|$)`)

// parse returns every part of the file that lines of "---" divide it into.
func (c configFile) parse(text string) (documents []*yaml.Node, err error) {
	for i, line := range strings.Split(text, "\n") {
		if loneBackslash.MatchString(line) {
			return nil, fmt.Errorf(`%s, line %d: between double quotes a backslash changes the next letter, as \t makes a tab: use single quotes or none`, c.path, i+1)
		}
	}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF) && len(documents) == 0:
			return nil, fmt.Errorf("%s is empty: it needs at least a line such as \"name: orders\"", c.path)
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil:
			return nil, fmt.Errorf("%s, %s", c.path, strings.TrimPrefix(err.Error(), "yaml: "))
		case !isNull(document.Content[0]):
			documents = append(documents, document.Content[0])
		}
	}
}

func isNull(node *yaml.Node) bool { return node.Tag == "!!null" }

type configFile struct {
	path  string
	flags *pflag.FlagSet
	check func(name, value string) error
	// lines holds where each setting was made.
	lines map[string]int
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
	for i := 0; i < len(settings.Content); i += 2 {
		key, value := settings.Content[i], settings.Content[i+1]
		flag := c.flags.Lookup(key.Value)
		switch {
		case flag == nil || flag.Name == "config" || flag.Name == "help":
			note(key, "there is no setting %q", key.Value)
		case c.lines[flag.Name] > 0:
			note(key, "%s was already set on line %d", flag.Name, c.lines[flag.Name])
		default:
			c.lines[flag.Name] = key.Line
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
	case item.Kind != yaml.ScalarNode || item.Value == "" || isNull(item):
		return errors.New("a plain value is needed here")
	case several && !isList && !strings.Contains(flag.Usage, "repeatable"):
		return errors.New("it takes one value, not a list")
	}
	text, err := meaningOf(item, flag)
	if err != nil {
		return err
	}
	if err := flag.Value.Set(text); err != nil {
		return err
	}
	trimItems(flag)
	return c.check(flag.Name, text)
}

// shellWord is a start that a shell would expand.
var shellWord = regexp.MustCompile(`^(~|\$[{A-Za-z_]|%\w+%)`)

// meaningOf turns what people write in YAML into what the flag takes.
func meaningOf(item *yaml.Node, flag *pflag.Flag) (string, error) {
	switch text := item.Value; {
	case flag.Value.Type() == "bool":
		var on bool
		if err := item.Decode(&on); err == nil {
			return strconv.FormatBool(on), nil
		} else if _, err := strconv.ParseBool(text); err != nil {
			return "", errors.New("write true or false")
		}
	case strings.HasPrefix(text, "~/") || strings.HasPrefix(text, `~\`):
		home, err := os.UserHomeDir()
		return filepath.Join(home, text[2:]), err
	case shellWord.MatchString(text):
		return "", errors.New("variables and ~USER are not expanded here, so write the whole value")
	}
	return item.Value, nil
}

// trimItems drops the spaces that follow the commas of a list.
func trimItems(flag *pflag.Flag) {
	if list, isList := flag.Value.(pflag.SliceValue); isList {
		items := list.GetSlice()
		for i := range items {
			items[i] = strings.TrimSpace(items[i])
		}
		_ = list.Replace(items) // any text is a valid item
	}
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
