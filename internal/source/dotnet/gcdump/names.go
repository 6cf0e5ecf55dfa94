package gcdump

import (
	"regexp"
	"strings"

	"leaktrace/internal/source/dotnet/clr"
)

var (
	// sizeClass splits one type into several entries.
	sizeClass = regexp.MustCompile(` \((Bytes > |NoPtrs|Ptrs|ElemSize=)[^()]*\)$`)
	// madeName begins a name that the compiler made, such as <>c or <Run>d__3, which the tools write with square brackets.
	madeName     = regexp.MustCompile(`(^|[+.<,])[\[<]([\pL\pN_.|$]*)[\]>]([a-z]\w*)`)
	delegateName = regexp.MustCompile(`^System\.(Action|Func|Predicate|Comparison|Converter)\b|^[^\[]*(Handler|Callback|Delegate)(\[|$)`)
)

// runtimeName spells a type as the runtime's events do, with its arguments in square brackets.
func runtimeName(name string) string {
	name = sizeClass.ReplaceAllString(name, "")
	if strings.HasPrefix(name, "[CCW") || strings.HasPrefix(name, "[RCW") {
		return map[byte]string{'C': "System.ComCallableWrapper", 'R': "System.__ComObject"}[name[1]]
	}
	name = madeName.ReplaceAllString(name, "$1\x00$2\x01$3")
	return strings.NewReplacer("<", "[", ">", "]", "\x00", "<", "\x01", ">").Replace(name)
}

var arrayName = regexp.MustCompile(`\[[,*]*\]$`)

// rooting is how a group of roots holds its objects.
type rooting struct {
	clr.Root
	static, threadStatic, dependent bool
	field                           string
}

// within refines the way of a group by the name of a group inside it. The tools' wording varies with their age.
func (r rooting) within(name string) rooting {
	label := strings.ToLower(name)
	if _, field, found := strings.Cut(name, "static var "); found {
		r.static, r.field = true, shortField(strings.TrimSuffix(field, "]"))
		r.threadStatic = r.threadStatic || strings.HasPrefix(label, "[thread")
		return r
	}
	has := func(word string) bool { return strings.Contains(label, word) }
	switch {
	case has("static"):
		r.static, r.threadStatic = true, has("thread")
	case has("dependent"):
		r.dependent = true
	case has("local var"), has("stack"):
		r.Kind = clr.StackRoot
	case has("finaliz"):
		r.Kind = clr.FinalizerRoot
	case has("com/"), has("refcount"):
		r.Kind = clr.COMRoot
	case has("weak"):
		r.Weak = true
	case has("strong"), has("pin"):
		r.Kind, r.Pinning = clr.HandleRoot, has("pin")
	}
	return r
}

// shortField leaves out the declaring type, as the runtime's events do.
func shortField(name string) string {
	name = name[strings.LastIndex(name, ".")+1:]
	return strings.NewReplacer("[", "<", "]", ">").Replace(name)
}
