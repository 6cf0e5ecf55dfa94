package suppress

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxLineBytes is far above the longest name of a templated C++ function.
const maxLineBytes = 64 << 10

var (
	comment = regexp.MustCompile(`(^|\s)#.*`)
	// keyed takes "key: pattern" or "key = pattern", but not the "::" of a C++ name.
	keyed = regexp.MustCompile(`^(\w+)\s*[:=]($|[^:].*)`)
)

// Load reads a suppression file: UTF-8, or UTF-16 with a byte-order mark.
func Load(path string) (Rules, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the suppression file: %w", err)
	}
	defer file.Close()
	rules, err := parse(file)
	if err != nil {
		return nil, fmt.Errorf("suppression file %s: %w", path, err)
	}
	for i := range rules {
		rules[i].File = path
	}
	return rules, nil
}

func parse(r io.Reader) (Rules, error) {
	lines := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(unicode.UTF8.NewDecoder())))
	lines.Buffer(nil, maxLineBytes)
	var rules Rules
	number := 1
	for ; lines.Scan(); number++ {
		// Checked before the comment is cut, since a file with lone CRs is one line that may start with #.
		line := strings.TrimSpace(lines.Text())
		if strings.ContainsAny(line, "\x00\r") {
			return nil, fmt.Errorf("line %d holds a NUL or a lone CR; save the file as UTF-8 with CRLF or LF line ends", number)
		}
		rule := Rule{Line: number, Text: strings.TrimSpace(comment.ReplaceAllString(line, ""))}
		if rule.Text == "" {
			continue
		}
		for text := range strings.SplitSeq(rule.Text, ";") {
			c, err := parseCondition(strings.TrimSpace(text))
			if err != nil {
				return nil, fmt.Errorf("line %d, %.80q: %w", number, rule.Text, err)
			}
			rule.conditions = append(rule.conditions, c)
		}
		rules = append(rules, rule)
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return nil, fmt.Errorf("line %d is longer than %d bytes; write one suppression on each line", number, maxLineBytes)
	}
	return rules, lines.Err()
}

func parseCondition(text string) (condition, error) {
	key, pattern := "site", text
	if match := keyed.FindStringSubmatch(text); match != nil {
		key, pattern = strings.ToLower(match[1]), strings.TrimSpace(match[2])
	}
	// A report pads the columns of a stack.
	pattern = strings.Join(strings.Fields(strings.Trim(pattern, `"`)), " ")
	switch {
	case matchers[key] == nil:
		return condition{}, fmt.Errorf("unknown key %.40q; use one of %s", key, strings.Join(slices.Sorted(maps.Keys(matchers)), ", "))
	case pattern == "":
		return condition{}, errors.New(`a pattern is missing; write it as in "site: orders.exe!read_invoice"`)
	case strings.ContainsRune(pattern, '\uFFFD'):
		return condition{}, errors.New("this is not UTF-8 text; save the file as UTF-8")
	}
	compiled, err := regexp.Compile(`(?is)^` + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + `$`)
	return condition{matchers[key], compiled}, err
}
