package evntrace

import (
	"fmt"
	"os/exec"
	"reflect"
	"strings"
	"testing"
	"unsafe"

	"leaktrace/internal/testkit/testenv"
)

// The C compiler is the judge: each Go size, offset and constant becomes a static assertion.
func TestBindingsMatchTheHeaders(t *testing.T) {
	source := "#define _WIN32_WINNT 0x0A00\n#include <windows.h>\n#include <evntrace.h>\n#include <evntcons.h>\n"
	expect := func(expression string, value uintptr) {
		source += fmt.Sprintf("_Static_assert((%s) == %d, \"\");\n", expression, value)
	}
	for name, value := range map[string]any{
		"GUID": GUID{}, "WNODE_HEADER": wnodeHeader{}, "EVENT_TRACE_PROPERTIES": Properties{},
		"EVENT_TRACE_LOGFILEW": logFile{}, "EVENT_DESCRIPTOR": Descriptor{}, "EVENT_HEADER": Header{},
		"EVENT_RECORD": Record{}, "EVENT_HEADER_EXTENDED_DATA_ITEM": Item{}, "CLASSIC_EVENT_ID": ClassicEvent{},
		"ENABLE_TRACE_PARAMETERS": enableParameters{}, "EVENT_FILTER_DESCRIPTOR": dataDescriptor{},
		"TRACE_PROVIDER_INSTANCE_INFO": providerInstance{},
	} {
		layout := reflect.TypeOf(value)
		expect("sizeof("+name+")", layout.Size())
		for field := range layout.Fields() {
			if field.Name != "_" {
				expect(fmt.Sprintf("offsetof(%s, %s)", name, field.Name), field.Offset)
				expect(fmt.Sprintf("sizeof(((%s *)0)->%s)", name, field.Name), field.Type.Size())
			}
		}
	}
	data := describe(0, []uint32{1, 2, 3})
	for expression, value := range map[string]uintptr{
		"sizeof(EVENT_DATA_DESCRIPTOR)": unsafe.Sizeof(data), "offsetof(EVENT_DATA_DESCRIPTOR, Size)": unsafe.Offsetof(data.Size),
		"sizeof(ULONG[3])": uintptr(data.Size),

		"EVENT_TRACE_REAL_TIME_MODE": ModeRealTime, "EVENT_TRACE_USE_PAGED_MEMORY": ModePagedMemory,
		"EVENT_TRACE_SYSTEM_LOGGER_MODE": ModeSystemLogger, "EVENT_TRACE_FLAG_PROCESS": FlagProcess,
		"EVENT_TRACE_FLAG_THREAD": FlagThread, "EVENT_TRACE_FLAG_IMAGE_LOAD": FlagImageLoad,
		"EVENT_TRACE_FLAG_NO_SYSCONFIG": FlagNoSysConfig, "WNODE_FLAG_TRACED_GUID": wnodeTracedGUID,
		"EVENT_HEADER_FLAG_32_BIT_HEADER": headerFlag32Bit, "EVENT_TRACE_CONTROL_QUERY": controlQuery,
		"EVENT_TRACE_CONTROL_STOP": controlStop, "EVENT_TRACE_CONTROL_FLUSH": controlFlush,
		"PROCESS_TRACE_MODE_REAL_TIME": processRealTime, "PROCESS_TRACE_MODE_RAW_TIMESTAMP": processRawTimestamp,
		"PROCESS_TRACE_MODE_EVENT_RECORD": processEventRecord, "TraceGuidQueryInfo": infoProviderInstances,
		"TraceStackTracingInfo": infoStackEvents, "TraceSystemTraceEnableFlagsInfo": infoGroupMasks,
		"EVENT_CONTROL_CODE_ENABLE_PROVIDER": enableProvider, "ENABLE_TRACE_PARAMETERS_VERSION_2": enableVersion,
		"EVENT_ENABLE_PROPERTY_STACK_TRACE": enableStacks, "TRACE_PROVIDER_FLAG_PRE_ENABLE": instancePreEnabled,
	} {
		expect(expression, value)
	}
	compiler := exec.Command(testenv.Tool(t, "x86_64-w64-mingw32-gcc"), "-fsyntax-only", "-x", "c", "-")
	compiler.Stdin = strings.NewReader(source)
	if result := testenv.Run(t, compiler); result.Status != 0 {
		for number, line := range strings.Split(source, "\n") {
			if strings.Contains(result.Stderr, fmt.Sprintf("<stdin>:%d:", number+1)) {
				t.Error(line)
			}
		}
		t.Fatal(result.Stderr)
	}
}
