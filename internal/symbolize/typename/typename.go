// Package typename takes apart the names that the .NET runtime gives types, such as "System.Collections.Generic.List`1[Shop.Order+Line][]".
package typename

import (
	"regexp"
	"strconv"
	"strings"
)

// Unknown stands for a type that cannot be named.
const Unknown = "?"

// MaxLength bounds a name. Generic types can nest without end.
const MaxLength = 2048

// Definition is a name without its arguments and array brackets.
func Definition(name string) string {
	name, _, _ = strings.Cut(name, "[")
	return name
}

// Innermost leaves out the types that enclose a definition, as the runtime does in a heap snapshot.
func Innermost(definition string) string {
	return definition[strings.LastIndexByte(definition, '+')+1:]
}

// Unqualified leaves out a definition's namespace too.
func Unqualified(definition string) string {
	return definition[strings.LastIndexAny(definition, ".+")+1:]
}

// InHeap writes a type as a heap snapshot does, which names its arguments in full.
func InHeap(name string) string {
	definition := Definition(name)
	return Innermost(definition) + name[len(definition):]
}

var arraySuffix = regexp.MustCompile(`\[[,*]*\]$`)

// Element is the type of an array's items.
func Element(name string) (element string, isArray bool) {
	if !strings.HasSuffix(name, "]") {
		return name, false
	}
	element = arraySuffix.ReplaceAllString(name, "")
	return element, element != name
}

// Arguments lists those of a generic type, or of an array of one.
func Arguments(name string) (arguments []string) {
	depth, start := 0, 0
	for i, c := range name {
		switch {
		case c == '[':
			if depth++; depth == 1 {
				start = i + 1
			}
		case depth == 1 && (c == ',' || c == ']'):
			if i > start {
				arguments = append(arguments, name[start:i])
			}
			if start = i + 1; c == ']' {
				return arguments
			}
		case c == ']':
			depth--
		}
	}
	return arguments
}

// Generic names a generic type or method with its arguments.
func Generic(definition string, arguments []string) string {
	if len(arguments) == 0 {
		return definition
	}
	return Bounded(definition + "[" + strings.Join(arguments, ",") + "]")
}

// Bounded gives Unknown for a name that is over the limit.
func Bounded(name string) string {
	if len(name) > MaxLength {
		return Unknown
	}
	return name
}

// A type's parameter reads "!0", and a method's "!!0".
var parameter = regexp.MustCompile(`!!?\d+`)

// IsOpen is true of a name that still has parameters.
func IsOpen(name string) bool { return strings.Contains(name, "!") }

// Substitute puts the arguments of a type and of a method in the place of their parameters.
func Substitute(name string, ofType, ofMethod []string) string {
	if !IsOpen(name) {
		return name
	}
	return Bounded(parameter.ReplaceAllStringFunc(name, func(found string) string {
		arguments := ofType
		if strings.HasPrefix(found, "!!") {
			arguments = ofMethod
		}
		if i, err := strconv.Atoi(strings.TrimLeft(found, "!")); err == nil && i < len(arguments) {
			return arguments[i]
		}
		return found
	}))
}
