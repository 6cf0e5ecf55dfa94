package undecorate

import (
	"slices"
	"strings"
)

var primitives = map[string]string{
	"C": "signed char", "D": "char", "E": "unsigned char", "F": "short", "G": "unsigned short", "H": "int",
	"I": "unsigned int", "J": "long", "K": "unsigned long", "M": "float", "N": "double", "O": "long double",
	"X": "void", "_J": "__int64", "_K": "unsigned __int64", "_N": "bool", "_Q": "char8_t", "_S": "char16_t",
	"_U": "char32_t", "_W": "wchar_t", "$$T": "std::nullptr_t",
}

var pointers = map[string]string{"A": "&", "P": "*", "Q": "*const", "R": "*volatile", "S": "*const volatile", "$$Q": "&&"}

var qualifiers = map[string]string{"A": "", "B": " const", "C": " volatile", "D": " const volatile"}

// dataType reads a type. Types matter only as template arguments, and to find where a name resumes.
func (p *parser) dataType() string {
	if name, found := p.lookUp(primitives); found {
		return name
	}
	if pointer, found := p.lookUp(pointers); found {
		if p.eat("6") {
			return p.nested(func() string { return p.signature("(" + pointer + ")") })
		}
		return p.nested(p.qualifiedType) + " " + pointer
	}
	switch {
	case p.eat("T"), p.eat("U"), p.eat("V"), p.eat("W4"): // union, struct, class, enum
		scopes := p.list(p.scope)
		slices.Reverse(scopes)
		return strings.Join(scopes, "::")
	case p.eat("?A?"): // a result that is deduced
		return strings.Join(p.list(p.scope), "")
	case p.eat("$$C"), p.eat("?"):
		return p.nested(p.qualifiedType)
	case p.eat("$$A6"):
		return p.nested(func() string { return p.signature("") })
	}
	return p.fail()
}

func (p *parser) qualifier() string {
	for p.eat("E") || p.eat("I") || p.eat("F") { // __ptr64, __restrict, __unaligned
	}
	text, found := p.lookUp(qualifiers)
	if !found {
		return p.fail()
	}
	return text
}

func (p *parser) qualifiedType() string {
	qualifier := p.qualifier()
	return p.dataType() + qualifier
}

// symbol reads a whole function or variable inside another name, and returns its name.
func (p *parser) symbol() string {
	name := p.qualifiedName()
	switch kind := p.next(); {
	case kind == '9': // extern "C", with no signature
		return name
	case kind >= '0' && kind <= '4': // a variable
		p.dataType()
		p.qualifier()
		return name
	case strings.IndexByte("AEIMQU", kind) >= 0: // a method, so what qualifies `this` comes first
		p.qualifier()
	case strings.IndexByte("CKSY", kind) < 0:
		return p.fail()
	}
	p.signature("")
	return name
}

// signature reads a function type, and writes declarator between its result and its parameters.
func (p *parser) signature(declarator string) string {
	p.next() // calling convention
	var result string
	if !p.eat("@") { // constructors have none
		result = p.dataType()
	}
	var parameters []string
	if !p.eat("X") {
		parameters = p.list(p.parameter)
	}
	if !p.eat("Z") && !p.eat("_E") { // may throw, noexcept
		return p.fail()
	}
	return result + " " + declarator + "(" + strings.Join(parameters, ",") + ")"
}

func (p *parser) parameter() string {
	if p.atDigit() {
		return p.recall(p.parameters)
	}
	before := len(p.rest)
	text := p.dataType()
	if before-len(p.rest) > 1 && len(p.parameters) < backReferences {
		p.parameters = append(p.parameters, text)
	}
	return text
}
