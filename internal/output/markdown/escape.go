package markdown

import (
	"regexp"
	"strings"

	"leaktrace/internal/safe/plain"
)

var (
	// piece is a command between backticks, or else a word.
	piece = regexp.MustCompile("`[^`]+`[.,;:]?( |$)|[^ ]+")
	// active matches what Markdown, or GitHub on top of it, would turn into a style, a link, an image or a mention.
	active    = regexp.MustCompile("[\\\\`*_\\[\\]<>&|~@#$]|://|(?i:www\\.)|^[-+=]+$")
	backticks = regexp.MustCompile("`+")
)

// prose makes code of each word that could act. A backslash would not stop a link or a mention.
func prose(sentence string) string {
	return piece.ReplaceAllStringFunc(plain.Text(sentence), func(word string) string {
		isCommand := word[0] == '`' && strings.Count(word, "`") == 2 && strings.HasSuffix(strings.TrimRight(word, ".,;: "), "`") && word[1] != '`'
		if isCommand || !active.MatchString(word) {
			return word
		}
		return code(word)
	})
}

// code quotes text with more backticks than it has in a row.
func code(text string) string {
	fence, padding := "`", ""
	for _, run := range backticks.FindAllString(text, -1) {
		fence, padding = max(fence, run+"`"), " "
	}
	return fence + padding + plain.Text(text) + padding + fence
}
