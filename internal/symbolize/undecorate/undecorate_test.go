package undecorate

import (
	"strings"
	"testing"
)

var examples = map[string]string{
	"NtClose":                                            "NtClose",
	"_private":                                           "_private",
	"_ZN5store5Guard4openEi":                             "store::Guard::open",
	"?open@Guard@store@@QEAAHH@Z":                        "store::Guard::open",
	"??0Guard@store@@QEAA@H@Z":                           "store::Guard::Guard",
	"??1?$Box@PEBD$0BE@@@QEAA@XZ":                        "Box<char const *,20>::~Box<char const *,20>",
	"??3@YAXPEAX@Z":                                      "operator delete",
	"??_Gtype_info@@UEAAPEAXI@Z":                         "type_info::`scalar deleting destructor'",
	"??__Eregistry@io@@YAXXZ":                            "io::`dynamic initializer for 'registry''",
	"?twice@?A0x1B2C3D4E@@YAHH@Z":                        "`anonymous namespace'::twice",
	"??$max@H@std@@YAAEBHAEBH0@Z":                        "std::max<int>",
	"?run@?$Task@P6AHPEAD0@Z@@QEAAXXZ":                   "Task<int (*)(char *,char *)>::run",
	"??1?$Ptr@$1?id@@3UGuid@@B@@QAE@XZ":                  "Ptr<&id>::~Ptr<&id>",
	"??R<lambda_1>@?0??serve@@YAHH@Z@QEBA@H@Z":           "`serve'::`1'::<lambda_1>::operator()",
	"?clear@?$vector@HV?$allocator@H@std@@@std@@QEAAXXZ": "std::vector<int,std::allocator<int> >::clear",
	// What is not understood stays as it is.
	"??_C@_03IOFIKPDN@Thu?$AA@": "??_C@_03IOFIKPDN@Thu?$AA@",
	"?cut@Gua":                  "?cut@Gua",
	"?open@7@YAXXZ":             "?open@7@YAXXZ",
}

func TestName(t *testing.T) {
	for symbol, want := range examples {
		if got := Name(symbol, false); got != want {
			t.Errorf("%s: %s, want %s", symbol, got, want)
		}
	}
}

func TestX86(t *testing.T) {
	for symbol, want := range map[string]string{"_main": "main", "_CreateFileW@28": "CreateFileW", "@fast@8": "fast", "___chkstk": "__chkstk", "__Z4openi": "open"} {
		if got := Name(symbol, true); got != want {
			t.Errorf("%s: %s, want %s", symbol, got, want)
		}
	}
}

func TestEndlessNestingIsLeftAlone(t *testing.T) {
	if symbol := "?f@" + strings.Repeat("?$A@V", 10_000); Name(symbol, false) != symbol {
		t.Error("the name changed")
	}
}

func FuzzName(f *testing.F) {
	for symbol := range examples {
		f.Add(symbol)
	}
	f.Fuzz(func(_ *testing.T, symbol string) { microsoft("?" + strings.TrimPrefix(symbol, "?")) })
}
