package assembly

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"leaktrace/internal/symbolize/metadata"
	"leaktrace/internal/symbolize/typename"
)

// Call is an instruction that calls a method or constructs an object.
type Call struct {
	Offset uint32
	// Callee reads "System.Collections.Generic.List`1[Shop.Order].Add", with any type arguments of the method's own at the end.
	Callee string
	// Arguments has the most exact type that is known of each, the receiver first. The integers -1 to 8 stand for themselves,
	// a string literal is a lone quote, and a delegate that was made here reads "System.Action=>Shop.Cart", with the type of its target.
	Arguments []string
	// Field is the field or property that the first argument came from, as "Shop.Cart.items" or "Shop.Cart.get_Items".
	Field  string
	Result string
	// Disposed is true if the result is disposed on every path: at once, or as by `using`.
	Disposed bool
	PInvoke  bool
}

// Targeting separates a delegate's type from its target's.
const Targeting = "=>"

// value is what is known of one on the evaluation stack.
type value struct {
	typeName string
	// shown takes the place of the type among a call's arguments.
	shown string
	field string
	// source is the call that gave it.
	source *Call
}

// maxStack is deeper than any compiler goes, and bounds what a branch copies.
const maxStack = 256

// evaluation follows one method's values in the order of its code. Where paths meet it keeps what one of them knew,
// which is enough to say what a call may be given.
type evaluation struct {
	*File
	stack             []value
	arguments, locals []value
	// captured holds the locals that the compiler has moved into the fields of a closure or a state machine.
	captured map[string]value
	// stackAt holds the stack for each target of a branch.
	stackAt map[uint32][]value
	// finallyEnd is the end of the finally block that was entered last, and tested lists what it has branched on.
	finallyEnd uint32
	tested     []value
	// latest is the value that the instruction before gave, if that was a call.
	latest *Call
	calls  []*Call
}

// Calls lists the calls that a method makes.
func (f *File) Calls(token uint32) ([]*Call, error) {
	const codeTypeMask = 3
	row := metadata.Token(token)
	if f.MethodName(token) == "" || f.db.Number(row, 0) == 0 || f.db.Number(row, 1)&codeTypeMask != 0 {
		return nil, f.file.Err()
	}
	b, m := f.readBody(f.db.Number(row, 0)), f.method(row)
	e := &evaluation{File: f, captured: map[string]value{}, stackAt: map[uint32][]value{}, locals: typed(b.locals), arguments: typed(m.parameters)}
	if m.hasThis {
		e.arguments = slices.Insert(e.arguments, 0, value{typeName: m.owner})
	}
	f.spend(len(e.arguments))
	for size := b.code.Len(); b.code.More(); {
		i := f.readInstruction(&b.code, size)
		if i == nil {
			break
		}
		if stack, isTarget := e.stackAt[i.offset]; isTarget && len(stack) > len(e.stack) {
			e.stack = stack
		}
		if end, begins := b.finallyEnds[i.offset]; begins {
			e.finallyEnd, e.tested = end, nil
		}
		e.step(i)
	}
	return e.calls, f.file.Err()
}

func typed(types []string) []value {
	values := make([]value, len(types))
	for i, name := range types {
		values[i].typeName = name
	}
	return values
}

// pop gives unknown values for those that the stack lacks, such as a handler's exception.
func (e *evaluation) pop(n int) []value {
	e.spend(n)
	taken, have := make([]value, n), min(n, len(e.stack))
	copy(taken[n-have:], e.stack[len(e.stack)-have:])
	e.stack = e.stack[:len(e.stack)-have]
	return taken
}

func (e *evaluation) push(values ...value) {
	if len(e.stack) < maxStack {
		e.stack = append(e.stack, values...)
	}
}

func at(values []value, i uint32) value {
	if int(i) < len(values) {
		return values[i]
	}
	return value{}
}

// capturedLocal matches the fields that stand for locals, and those in which the compiler keeps a lambda.
var capturedLocal = regexp.MustCompile(`\+<[^.+]*\.[^.]*$`)

func (e *evaluation) step(i *instruction) {
	taken, latest := e.pop(i.pops), e.latest
	e.latest = nil
	switch i.effect {
	case loadArgument:
		e.push(at(e.arguments, i.operand))
	case loadLocal:
		e.push(at(e.locals, i.operand))
	case storeLocal:
		if int(i.operand) < len(e.locals) {
			e.locals[i.operand] = narrowed(taken[0], e.locals[i.operand].typeName)
		}
	case loadInteger:
		e.push(value{typeName: "System.Int32", shown: strconv.Itoa(int(i.operand) - 1)})
	case loadField:
		e.push(e.load(i))
	case storeField:
		if name, typeName := e.field(i.token()); capturedLocal.MatchString(name) && taken[len(taken)-1] != (value{}) {
			e.captured[name] = narrowed(taken[len(taken)-1], typeName)
		}
	case loadElement:
		element, _ := typename.Element(taken[0].typeName)
		e.push(value{typeName: element, field: taken[0].field})
	case newArray:
		e.push(value{typeName: e.typeName(i.token(), 0) + "[]"})
	case convert:
		e.push(taken[0])
	case cast:
		taken[0].typeName = e.typeName(i.token(), 0)
		e.push(taken[0])
	case duplicate:
		e.push(taken[0], taken[0])
	case call, construct, callIndirect:
		e.call(i, latest)
	case branch, test, jump, exit:
		e.branch(i, taken)
	case compute:
		e.compute(i)
	}
}

// narrowed is a value in a variable of some type.
func narrowed(v value, declared string) value {
	if v.typeName == "" || v.typeName == "System.Object" {
		v.typeName = declared
	}
	return v
}

func (e *evaluation) load(i *instruction) value {
	name, typeName := e.field(i.token())
	if v, known := e.captured[name]; known {
		v.field = cmp.Or(v.field, name)
		return v
	}
	if name == "System.Threading.Timeout.InfiniteTimeSpan" {
		return value{typeName: typeName, shown: "-1"}
	}
	return value{typeName: typeName, field: name}
}

func (e *evaluation) compute(i *instruction) {
	switch {
	case i.opcode == loadFunction || i.opcode == loadVirtualFunction:
		e.push(value{typeName: function, shown: e.method(i.token()).owner})
	case i.opcode == loadString:
		e.push(value{typeName: "System.String", shown: `"`})
	case i.pushes > 0:
		e.push(value{})
	}
}

// function is the type of a method's address, which is shown as the type that declares the method.
const function = "method"

func (e *evaluation) branch(i *instruction, taken []value) {
	for _, target := range i.targets {
		if e.spend(len(e.stack)) {
			e.stackAt[target] = slices.Clone(e.stack)
		}
	}
	if i.effect == test && i.offset < e.finallyEnd {
		e.tested = append(e.tested, taken[0])
	}
	if i.effect == jump || i.effect == exit {
		e.stack = nil
	}
}

var (
	// passesOn matches the methods that give the result of their receiver, or the receiver itself.
	passesOn = regexp.MustCompile(`^(ConfigureAwait|GetAwaiter|GetResult|get_Result|AsTask)$`)
	// looksInto matches the methods that give a part of their receiver.
	looksInto = regexp.MustCompile(`^(get_(Item|Value|Writer)|GetOrAdd|GetValueOrDefault)$`)
)

func (e *evaluation) call(i *instruction, latest *Call) {
	m := e.method(i.token())
	count, result := len(m.parameters), value{typeName: m.result}
	if i.effect == construct {
		result.typeName = m.owner
	} else if m.hasThis {
		count++
	}
	taken := e.pop(count)
	c := &Call{Offset: i.offset, Callee: typename.Generic(m.owner+"."+m.name, m.typeArguments), Result: result.typeName, PInvoke: m.pinvoke}
	for n, v := range taken {
		declared := m.owner
		if parameter := n - (count - len(m.parameters)); parameter >= 0 {
			declared = m.parameters[parameter]
		}
		c.Arguments = append(c.Arguments, cmp.Or(v.shown, narrowed(v, declared).typeName))
	}
	first := at(taken, 0)
	c.Field, result.source = first.field, c
	switch {
	case i.effect == construct && len(taken) == 2 && taken[1].typeName == function:
		// A static method has no target, and the compiler's lambdas have one that it declares them in.
		result.shown = m.owner + Targeting + cmp.Or(first.typeName, taken[1].shown)
	case passesOn.MatchString(m.name):
		result.source = first.source
	case looksInto.MatchString(m.name):
		result.field = first.field
	case strings.HasPrefix(m.name, "get_"):
		result.field = typename.Definition(m.owner) + "." + m.name
	case m.name == "Dispose" && first.source != nil:
		first.source.Disposed = first.source.Disposed || first.source == latest || e.alwaysReaches(i, first)
	}
	if i.effect != callIndirect && e.spend(len(c.Callee)+8*len(taken)) {
		e.calls = append(e.calls, c)
	}
	if result.typeName != void {
		e.latest = result.source
		e.push(result)
	}
}

// alwaysReaches is true in a finally block that has asked nothing but whether a value is null.
func (e *evaluation) alwaysReaches(i *instruction, v value) bool {
	e.spend(len(e.tested))
	return i.offset < e.finallyEnd && !slices.ContainsFunc(e.tested, func(tested value) bool { return tested.source != v.source })
}
