package program

import (
	"strings"

	"leaktrace/internal/symbolize/assembly"
	"leaktrace/internal/symbolize/debuginfo"
	"leaktrace/internal/symbolize/stacks"
	"leaktrace/internal/symbolize/typename"
	"leaktrace/internal/table"
)

// Call is a call that the program's own code makes.
type Call struct {
	table.Call
	// Location is nil until the call has been asked for.
	Location *stacks.Location

	function, caller string
}

func (c *Call) place() [3]int64 { return [3]int64{c.ManagedID, int64(c.Token), int64(c.Offset)} }

// Calls lists those that match, in the order of the code.
func (p *Program) Calls(match func(*Call) bool) (found []*Call) {
	p.readCalls()
	for _, c := range p.calls {
		if match(c) {
			found = append(found, p.locate(c))
		}
	}
	return found
}

func (p *Program) locate(c *Call) *Call {
	if c.Location == nil {
		at := debuginfo.Instruction{Token: uint32(c.Token), Offset: uint32(c.Offset)}
		c.Location = p.set.stacks.AddInstruction(p.modules()[c.ManagedID], c.Method, at, p.set.owners)
	}
	return c
}

// Function is the callee as a stack names it, without any arguments.
func (c *Call) Function() string {
	if c.function == "" {
		callee, _, _ := strings.Cut(c.Callee, "(")
		c.function = stacks.SourceMethod(callee)
	}
	return c.function
}

// Name is the callee's own name, such as "Add" or ".ctor".
func (c *Call) Name() string {
	function := c.Function()
	if strings.HasSuffix(function, "..ctor") {
		return ".ctor"
	}
	return function[strings.LastIndexByte(function, '.')+1:]
}

// Arguments are as those of assembly.Call.
func (c *Call) Arguments() []string {
	_, list, _ := strings.Cut(strings.TrimSuffix(c.Callee, ")"), "(")
	return strings.Split(list, ", ")
}

// Constructs is true of a `new` of a type, which is named as in the heap.
func (c *Call) Constructs(typeName string) bool {
	made, arguments, isConstructor := strings.Cut(c.Callee, "..ctor(")
	if !isConstructor || !isType(made, typeName) {
		return false
	}
	// A constructor also calls that of its base type, and gives it itself.
	chained := strings.HasSuffix(c.Method, "..ctor") && strings.HasPrefix(arguments, strings.TrimSuffix(c.Method, "..ctor"))
	return !chained
}

// HasDelegate is true if an argument is a delegate whose target is known.
func (c *Call) HasDelegate() bool { return strings.Contains(c.Callee, assembly.Targeting) }

// Targets is true if an argument is a delegate to a type, which is named in full.
func (c *Call) Targets(typeName string) bool {
	return strings.Contains(c.Callee, assembly.Targeting+typeName)
}

// Passes is true if an argument is a delegate of one type with a target of another. Both are named as in the heap.
func (c *Call) Passes(delegate, target string) bool {
	if !c.HasDelegate() {
		return false
	}
	for _, argument := range c.Arguments() {
		if made, to, found := strings.Cut(argument, assembly.Targeting); found && isType(made, delegate) && isType(to, target) {
			return true
		}
	}
	return false
}

// Mentions is true if a type, or the interface that is named after it, is anywhere among the callee's types. It is named as in the heap.
func (c *Call) Mentions(typeName string) bool {
	wanted := typename.Definition(typeName)
	asInterface := "I" + typename.Unqualified(wanted)
	separates := func(r rune) bool { return strings.ContainsRune("[](), ", r) }
	for word := range strings.FieldsFuncSeq(strings.ReplaceAll(c.Callee, assembly.Targeting, " "), separates) {
		if word == wanted || typename.Innermost(word) == wanted || typename.Unqualified(word) == asInterface {
			return true
		}
	}
	return false
}

// Caller is the method that makes the call, as a stack names it.
func (c *Call) Caller() string {
	if c.caller == "" {
		c.caller = stacks.SourceMethod(c.Method)
	}
	return c.caller
}

// Uses is true if the first argument came from a field, or from the property that has that field.
func (c *Call) Uses(field table.HeapField) bool {
	member, sameType := strings.CutPrefix(c.Field, field.DeclaringType+".")
	return sameType && (member == field.Field || member == "get_"+FieldName(field.Field))
}

// isType compares a type in code with one in the heap. Generic code may serve any arguments.
func isType(inCode, inHeap string) bool {
	inCode, inHeap = typename.InHeap(inCode), typename.InHeap(inHeap)
	if typename.IsOpen(inCode) || typename.Definition(inCode) == inCode {
		_, wantsArray := typename.Element(inCode)
		_, isArray := typename.Element(inHeap)
		return wantsArray == isArray && typename.Definition(inCode) == typename.Definition(inHeap)
	}
	return inCode == inHeap
}
