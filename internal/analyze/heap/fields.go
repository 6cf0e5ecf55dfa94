package heap

import (
	"cmp"
	"slices"
	"strings"

	"leaktrace/internal/symbolize/program"
	"leaktrace/internal/table"
)

// FieldsTo lists the fields through which a node's holder may refer to it. It is empty unless the assemblies are at hand.
func (c *Tree) FieldsTo(id Node) []table.HeapField {
	parent, root, target := c.Parent(id), c.RootOf(id), c.TypeOf(id).Name
	switch {
	case c.IsRoot(parent) && root.Name != "":
		return c.types.program.Statics(root.Name, target)
	case c.IsRoot(parent):
		return nil
	case c.MayStoreThreadStatics(parent):
		return c.types.program.ThreadStatics(target)
	case c.TypeOf(parent).Array || c.TypeOf(parent).Delegate || c.TypeOf(c.Collection(parent)).Collection:
		return nil
	}
	return c.types.program.Fields(c.TypeOf(parent).Name, target)
}

// MayStoreThreadStatics is true of the arrays in which a thread keeps them. The runtime reports those as its locals.
func (c *Tree) MayStoreThreadStatics(id Node) bool {
	return c.IsRoot(c.Parent(id)) && c.RootOf(id).Kind == table.RootStack && c.TypeOf(id).Name == "System.Object[]"
}

// namedRoot adds what the assemblies say to the root of a path, and takes off the step that only stores thread statics.
func (c *Tree) namedRoot(steps []Node) (Root, []Node) {
	root := c.RootOf(steps[0])
	if len(steps) > 1 && c.MayStoreThreadStatics(steps[0]) && c.FieldsTo(steps[1]) != nil {
		root, steps = Root{Kind: table.RootThreadStatic}, steps[1:]
	}
	if fields := c.FieldsTo(steps[0]); len(fields) == 1 {
		root.Name, root.DeclaringType = fields[0].Field, fields[0].DeclaringType
		if fields[0].ThreadStatic {
			root.Kind = table.RootThreadStatic
		}
	}
	return root, steps
}

func fieldNames(fields []table.HeapField) (names []string) {
	for _, field := range fields {
		if name := program.FieldName(field.Field); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// Member spells a type and the fields that may lead on from it, as "Feed.Changed" or "Feed.(Changed or Closed)".
func Member(typeName string, fields []string) string {
	const mostChoices = 3
	switch name := ShortName(typeName); {
	case len(fields) == 0 || len(fields) > mostChoices:
		return name
	case len(fields) == 1 && strings.HasPrefix(name, "<>c__DisplayClass"):
		return "captured variable " + fields[0]
	case len(fields) == 1:
		return name + "." + fields[0]
	default:
		return name + ".(" + strings.Join(fields, " or ") + ")"
	}
}

// HolderOf spells what refers to a node, with its field if that is known.
func (c *Tree) HolderOf(id Node) string {
	root, steps := c.namedRoot(c.shown(id))
	if len(steps) == 1 {
		return root.String()
	}
	return Member(c.TypeOf(steps[len(steps)-2]).Name, fieldNames(c.FieldsTo(id)))
}

// HeldByProgram is true if the program's own code can reach into the nearest holder of a node that is no mere collection.
func (c *Tree) HeldByProgram(id Node) bool {
	root, steps := c.namedRoot(c.shown(id))
	for _, above := range slices.Backward(steps[:len(steps)-1]) {
		if t := c.TypeOf(above); !t.Collection && !t.Array {
			return t.Own
		}
	}
	if root.DeclaringType != "" {
		return c.types.owners.OwnsType(root.DeclaringType, "", "")
	}
	return root.Kind == table.RootStack || !frameworkField.MatchString(root.Name)
}

// Summary spells the path to a node for a finding. It begins at the owner of top, which is the highest node that matters.
// A field stands for the collection or the delegate in it, and the middle of a long run through the framework is left out.
func (c *Tree) Summary(top, id Node) (path []string) {
	const longestRun, atEachEnd = 5, 2
	root, steps := c.namedRoot(c.shown(id))
	owner := c.ownerAmong(steps, top)
	if owner == none {
		path = append(path, root.String())
	}
	run, named := 0, owner == none && root.DeclaringType != ""
	for i := max(0, owner); i < len(steps); i++ {
		t, last := c.TypeOf(steps[i]), i == len(steps)-1
		if named && !last && (t.Collection || t.Delegate || t.Array) {
			named = false
			continue
		}
		var fields []string
		if !last {
			fields = fieldNames(c.FieldsTo(steps[i+1]))
		}
		path, named = append(path, Member(t.Name, fields)), len(fields) == 1
		if !t.Own {
			run++
		}
		if t.Own || last {
			end := len(path)
			if t.Own {
				end--
			}
			if run > longestRun {
				path = slices.Replace(path, end-run+atEachEnd, end-atEachEnd, "…")
			}
			run = 0
		}
	}
	return path
}

// serviceProvider keeps the singletons of a hosted program.
const serviceProvider = "Microsoft.Extensions.DependencyInjection.ServiceLookup.ServiceProviderEngineScope"

// ownerAmong is the position of the step at which a path should begin, or none for its root. That is the first of the program's
// own types above top, or else a framework's type close by. What keeps a singleton alive is of no interest, and varies.
func (c *Tree) ownerAmong(steps []Node, top Node) int {
	const mostFrameworkSteps = 3
	// A node comes after its ancestors.
	owner := max(0, slices.IndexFunc(steps, func(id Node) bool { return id >= top }))
	ownFound, frameworkSteps := false, 0
	for i, id := range slices.Backward(steps[:owner]) {
		switch t := c.TypeOf(id); {
		case t.Collection || t.Delegate || t.Array:
		case ownFound && (!t.Own || t.StateMachine != ""), !t.Own && frameworkSteps == mostFrameworkSteps:
			return owner
		case t.Name == serviceProvider && frameworkSteps > 0:
			return owner
		case t.Name == serviceProvider:
			return i
		case t.Own:
			owner, ownFound = i, true
		default:
			owner = i
			frameworkSteps++
		}
	}
	return none
}

// FieldAbove spells the nearest field of the program's own on the way from a node's owner to it, or else the nearest of any.
// It is empty if no field there is known.
func (c *Tree) FieldAbove(id Node) (nearest string) {
	_, steps := c.namedRoot(c.shown(id))
	for _, step := range slices.Backward(steps[c.ownerAmong(steps, id)+1:]) {
		fields := c.FieldsTo(step)
		if len(fields) != 1 {
			continue
		}
		if c.HeldByProgram(step) {
			return c.HolderOf(step)
		}
		nearest = cmp.Or(nearest, c.HolderOf(step))
	}
	return nearest
}
