package heap

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"leaktrace/internal/symbolize/program"
	"leaktrace/internal/symbolize/stacks"
	"leaktrace/internal/symbolize/typename"
	"leaktrace/internal/table"
)

// typeIndex is a position in typeTable.all. It means the same in every snapshot of a process.
type typeIndex int32

// Type is a type, and the part that it plays on a path.
type Type struct {
	Name                         string
	Own                          bool
	Array, Delegate, Finalizable bool
	// Collection is true for the framework's lists, dictionaries, queues and the like.
	Collection bool
	// Helper is true for an array, or a framework type that serves only inside another, such as a list's node.
	Helper bool
	// Generated is true for a closure or state machine that the compiler made.
	Generated bool
	// Timer is true for the runtime's record of a timer.
	Timer bool
	// StateMachine is set for the object that holds a waiting async method's locals. That is the program's own if the method is.
	StateMachine string
	// List is set for a link that refers to all its fellows. It is the type that holds them rightfully.
	List string
}

// lists has the List of each kind of link.
var lists = map[string]string{
	timerType:      TimerQueueType,
	"CallbackNode": "Registrations",
	"System.Collections.Generic.LinkedListNode`1": "System.Collections.Generic.LinkedList`1",
}

// Container is true for a type that only carries others.
func (t *Type) Container() bool { return t.Delegate || t.Collection || t.Helper }

type typeTable struct {
	all      []Type
	owners   stacks.Ownership
	program  *program.Program
	declared map[int64]table.ManagedType
	modules  map[int64]table.Module
	byID     map[int64]typeIndex
	byValue  map[Type]typeIndex
	// Neighbouring objects often share a type.
	lastID    int64
	lastIndex typeIndex
}

func newTypeTable(owners stacks.Ownership, p *program.Program) *typeTable {
	return &typeTable{
		owners: owners, program: p, declared: map[int64]table.ManagedType{}, modules: map[int64]table.Module{},
		byID: map[int64]typeIndex{}, byValue: map[Type]typeIndex{},
	}
}

func (t *typeTable) index(id int64) typeIndex {
	if id == t.lastID && t.all != nil {
		return t.lastIndex
	}
	index, ok := t.byID[id]
	if !ok {
		described := t.describe(id)
		if index, ok = t.byValue[described]; !ok {
			index = typeIndex(len(t.all))
			t.all, t.byValue[described] = append(t.all, described), index
		}
		t.byID[id] = index
	}
	t.lastID, t.lastIndex = id, index
	return index
}

var (
	collectionName = regexp.MustCompile(`^System\.(Collections\.|Threading\.Channels\.|Runtime\.CompilerServices\.ConditionalWeakTable)`)
	helperName     = regexp.MustCompile(`^System\.Collections\.[\w.]*(Node|Segment|Bucket)\b|^[^[]*\+`)
	// frameworkNested stands in for the module, which a trace that was cut short may not name.
	frameworkNested = regexp.MustCompile("^(Entry|Node|VolatileNode|Tables|Slot|Container|AsyncStateMachineBox`1|MemberInfoCache`1|Table)\\[|^(RuntimeTypeCache|CallbackNode|Registrations)$")
)

func (t *typeTable) describe(id int64) Type {
	row, ok := t.declared[id]
	if !ok {
		return Type{Name: fmt.Sprintf("(unnamed type %#x)", uint64(id))}
	}
	module, known := t.modules[row.ManagedID]
	own := t.owners.OwnsType(row.Name, module.Name, module.Path) && (known || !frameworkNested.MatchString(row.Name))
	var stateMachine string
	if arguments := typename.Arguments(row.Name); len(arguments) == 2 && !row.Array && strings.HasSuffix(typename.Definition(row.Name), "AsyncStateMachineBox`1") {
		stateMachine = arguments[1]
		own = t.owners.OwnsType(stateMachine, "", "")
	}
	nested := !strings.Contains(typename.Definition(row.Name), ".")
	helper := row.Array || !own && !row.Delegate && (nested || helperName.MatchString(row.Name))
	described := Type{
		Name: row.Name, Own: own, Array: row.Array, Delegate: row.Delegate, Finalizable: row.Finalizable, Helper: helper, Timer: row.Name == timerType,
		Collection: !helper && collectionName.MatchString(row.Name), Generated: stateMachine != "" || strings.Contains(typename.Definition(row.Name), "<"),
		StateMachine: stateMachine,
	}
	if !own && !row.Array {
		described.List = lists[typename.Definition(row.Name)]
	}
	return described
}

var (
	namespaceOrArity = regexp.MustCompile("[\\pL\\pN_]+\\.|`[0-9]+")
	typeArguments    = regexp.MustCompile(`\[([^\[\]]*[^\[\],*][^\[\]]*)\]`)
	asyncMethod      = regexp.MustCompile(`^AsyncStateMachineBox<.*?,([\pL\pN_.]+?)(?:\.<>c\w*)?\.<+([\pL\pN_]+)>[^,]*>$`)
	argumentComma    = regexp.MustCompile(`,([\pL_<])`)
	systemType       = regexp.MustCompile(`\bSystem\.[\w.]+`)
	keywords         = map[string]string{
		"Boolean": "bool", "Byte": "byte", "SByte": "sbyte", "Char": "char", "Int16": "short", "UInt16": "ushort", "Int32": "int", "UInt32": "uint",
		"Int64": "long", "UInt64": "ulong", "Single": "float", "Double": "double", "Decimal": "decimal", "String": "string", "Object": "object",
	}
	arrayBrackets = regexp.MustCompile(`\[([,*]*)\]`)
)

// ShortName writes a type as C# source would, without namespaces: List<Turn[]> for System.Collections.Generic.List`1[Game.Turn[]].
// The object that holds a waiting async method's locals is named for the method.
func ShortName(name string) string {
	name = systemType.ReplaceAllStringFunc(name, func(full string) string { return cmp.Or(keywords[full[len("System."):]], full) })
	return argumentComma.ReplaceAllString(bareName(name), ", $1")
}

// bareName is ShortName with the runtime's names for the built-in types, and no spaces between arguments.
func bareName(name string) string {
	name = namespaceOrArity.ReplaceAllString(name, "")
	name = arrayBrackets.ReplaceAllString(name, "\x00$1\x01")
	for typeArguments.MatchString(name) {
		name = typeArguments.ReplaceAllString(name, "<$1>")
	}
	name = strings.NewReplacer("\x00", "[", "\x01", "]", "+", ".").Replace(name)
	return asyncMethod.ReplaceAllString(name, "async $1.$2")
}
