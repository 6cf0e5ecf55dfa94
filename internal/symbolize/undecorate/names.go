package undecorate

import (
	"slices"
	"strconv"
	"strings"
)

const (
	maxDepth       = 64
	backReferences = 10
	// Stand-ins for the name of the class, which comes after that of its constructor.
	constructor, destructor = "\x00", "~\x00"
)

var operators = map[string]string{
	"0": constructor, "1": destructor, "2": "operator new", "3": "operator delete", "4": "operator=",
	"5": "operator>>", "6": "operator<<", "7": "operator!", "8": "operator==", "9": "operator!=",
	"A": "operator[]", "B": "operator (conversion)", "C": "operator->", "D": "operator*", "E": "operator++",
	"F": "operator--", "G": "operator-", "H": "operator+", "I": "operator&", "J": "operator->*",
	"K": "operator/", "L": "operator%", "M": "operator<", "N": "operator<=", "O": "operator>",
	"P": "operator>=", "Q": "operator,", "R": "operator()", "S": "operator~", "T": "operator^",
	"U": "operator|", "V": "operator&&", "W": "operator||", "X": "operator*=", "Y": "operator+=",
	"Z": "operator-=", "_0": "operator/=", "_1": "operator%=", "_2": "operator>>=", "_3": "operator<<=",
	"_4": "operator&=", "_5": "operator|=", "_6": "operator^=", "_U": "operator new[]", "_V": "operator delete[]",
	"__L": "operator co_await", "__M": "operator<=>",
	"_D": "`vbase destructor'", "_E": "`vector deleting destructor'", "_F": "`default constructor closure'",
	"_G": "`scalar deleting destructor'", "_H": "`vector constructor iterator'", "_I": "`vector destructor iterator'",
	"_L": "`eh vector constructor iterator'", "_M": "`eh vector destructor iterator'",
	"__E": "`dynamic initializer for '\x00''", "__F": "`dynamic atexit destructor for '\x00''",
}

// parser decodes the names of Microsoft's C++ compiler. On a fault it drops the rest of its input, which ends every loop.
type parser struct {
	rest   string
	failed bool
	depth  int
	// A digit stands for one of the first ten names or parameter types seen.
	names, parameters []string
}

func microsoft(symbol string) string {
	p := parser{rest: symbol[1:]}
	if name := p.qualifiedName(); !p.failed {
		return name
	}
	return symbol
}

func (p *parser) fail() string {
	p.rest, p.failed = "", true
	return ""
}

func (p *parser) eat(prefix string) (found bool) {
	p.rest, found = strings.CutPrefix(p.rest, prefix)
	return found
}

func (p *parser) next() byte {
	if p.rest == "" {
		p.fail()
		return 0
	}
	c := p.rest[0]
	p.rest = p.rest[1:]
	return c
}

func (p *parser) atDigit() bool { return p.rest != "" && p.rest[0] >= '0' && p.rest[0] <= '9' }

// lookUp consumes the code of up to three characters that table has.
func (p *parser) lookUp(table map[string]string) (string, bool) {
	for n := 1; n <= min(3, len(p.rest)); n++ {
		if text, found := table[p.rest[:n]]; found {
			p.rest = p.rest[n:]
			return text, true
		}
	}
	return "", false
}

func (p *parser) recall(seen []string) string {
	if i := int(p.next() - '0'); i < len(seen) {
		return seen[i]
	}
	return p.fail()
}

func (p *parser) remember(name string) string {
	if len(p.names) < backReferences && !slices.Contains(p.names, name) {
		p.names = append(p.names, name)
	}
	return name
}

// list reads items up to an @.
func (p *parser) list(item func() string) []string {
	var items []string
	for size := 0; !p.failed && !p.eat("@"); {
		text := item()
		if size += len(text); size > 1<<maxLengthBits {
			p.fail()
		}
		if text != "" {
			items = append(items, text)
		}
	}
	return items
}

// nested guards the recursion.
func (p *parser) nested(parse func() string) string {
	if p.depth++; p.depth > maxDepth {
		return p.fail()
	}
	text := parse()
	p.depth--
	return text
}

// qualifiedName reads the name of a function, then its scopes from the inside out.
func (p *parser) qualifiedName() string {
	var name string
	if p.eat("?$") {
		name = p.nested(p.template)
	} else {
		name = p.unqualifiedName()
	}
	scopes := p.list(p.scope)
	if strings.Contains(name, constructor) {
		if len(scopes) == 0 {
			return p.fail()
		}
		name = strings.Replace(name, constructor, scopes[0], 1)
		if name[0] == '`' { // the first scope was really the variable that is initialised
			scopes = scopes[1:]
		}
	}
	slices.Reverse(scopes)
	return strings.Join(append(scopes, name), "::")
}

func (p *parser) unqualifiedName() string {
	switch {
	case p.atDigit():
		return p.recall(p.names)
	case p.eat("?"):
		if name, found := p.lookUp(operators); found {
			return name
		}
		return p.fail()
	}
	name, rest, found := strings.Cut(p.rest, "@")
	if !found || name == "" {
		return p.fail()
	}
	p.rest = rest
	return p.remember(name)
}

func (p *parser) scope() string {
	switch {
	case p.eat("?$"):
		return p.remember(p.nested(p.template))
	case p.eat("?A0x"):
		_, p.rest, _ = strings.Cut(p.rest, "@")
		return p.remember("`anonymous namespace'")
	case p.eat("?"): // a block inside a function
		block := p.number()
		if !p.eat("??") {
			return p.fail()
		}
		return "`" + p.nested(p.symbol) + "'::`" + block + "'"
	}
	return p.unqualifiedName()
}

// template reads a name and its arguments, among which back references start afresh.
func (p *parser) template() string {
	names, parameters := p.names, p.parameters
	p.names, p.parameters = nil, nil
	text := p.unqualifiedName() + "<" + strings.Join(p.list(p.templateArgument), ",")
	p.names, p.parameters = names, parameters
	if strings.HasSuffix(text, ">") {
		return text + " >"
	}
	return text + ">"
}

func (p *parser) templateArgument() string {
	switch {
	case p.eat("$$V"), p.eat("$$Z"), p.eat("$S"): // an empty pack, or the end of one
		return ""
	case p.eat("$0"):
		return p.number()
	case p.eat("$1?"):
		return "&" + p.nested(p.symbol)
	}
	return p.dataType()
}

// number reads a digit for 1 to 10, or hexadecimal in the letters A to P.
func (p *parser) number() string {
	var sign string
	if p.eat("?") {
		sign = "-"
	}
	if p.atDigit() {
		return sign + strconv.Itoa(int(p.next()-'0')+1)
	}
	var value uint64
	for !p.eat("@") {
		digit := p.next() - 'A'
		if digit > 15 {
			return p.fail()
		}
		value = value<<4 | uint64(digit)
	}
	return sign + strconv.FormatUint(value, 10)
}
