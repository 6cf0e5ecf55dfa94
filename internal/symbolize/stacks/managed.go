package stacks

import (
	"regexp"
	"strings"
)

var (
	// The C# compiler keeps the source method's name innermost in angle brackets: <Main>b__1_1 is a lambda,
	// <Run>d__4 a state machine, <<Main>b__1_1>d an async lambda and <Run>g__Local|0_0 a local function.
	generatedName = regexp.MustCompile(`<([^<>]+)>[a-z$]`)
	// Type arguments and arity differ between instantiations of one source method.
	genericParts = regexp.MustCompile("`[0-9]+|\\[[^\\[\\]]*\\]")
)

// SourceMethod rewrites the runtime's name for a method as the method that the user wrote.
func SourceMethod(name string) string {
	for genericParts.MatchString(name) {
		name = genericParts.ReplaceAllString(name, "")
	}
	generated := strings.IndexByte(name, '<')
	if match := generatedName.FindAllStringSubmatch(name, -1); match != nil && generated > 0 {
		name = name[:generated-1] + "." + match[len(match)-1][1]
	}
	return strings.ReplaceAll(name, "+", ".")
}
