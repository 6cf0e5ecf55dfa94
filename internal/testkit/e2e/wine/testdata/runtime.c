#include "runtime.h"

static const GUID runtime_id = {0xe13c0d23, 0xccbc, 0x4e12, {0x93, 0x1b, 0xd9, 0xcc, 0x2e, 0xee, 0x27, 0xe4}};
static const GUID rundown_id = {0xa669021c, 0xc450, 0x4609, {0xa0, 0x35, 0x5a, 0xf5, 0x9a, 0xf4, 0xdf, 0x18}};
static const GUID framework_id = {0x8e9f5090, 0x2d75, 0x4d03, {0x8a, 0x81, 0xe5, 0xaf, 0xbf, 0x85, 0xda, 0xf1}};

enum {
    GC = 0x1, GC_HANDLES = 0x2, LOADER = 0x8, JIT = 0x10, PRECOMPILED = 0x20, END_ENUMERATION = 0x80, START_RUNDOWN = 0x40, END_RUNDOWN = 0x100, TYPES = 0x80000,
    HEAP_DUMP = 0x100000, COLLECT = 0x800000, TYPE_NAMES = 0x1000000, STACK_WALK = 0x40000000,
};
enum { CODE = 0x20000000, METHOD_BYTES = 16, UNWIND_INFO = 0x800, RETURN_OFFSET = 8, MODULE = 0x5000, LIST = 0x2000000, PAGE_BYTES = 64 };

static REGHANDLE runtime, rundown, framework;
static volatile ULONGLONG keywords;
static CRITICAL_SECTION world;
static int types_named, pointer_bytes, method_count, collections, pages, gc_handles;
static struct { const WCHAR *type, *name; } methods[8];
static RUNTIME_FUNCTION functions[8];

typedef struct { ULONG length; BYTE bytes[32768]; } Payload;

static void put(Payload *p, ULONG64 value, int size) { memcpy(p->bytes + p->length, &value, size); p->length += size; }
static void u16(Payload *p, ULONG64 value) { put(p, value, 2); }
static void u32(Payload *p, ULONG64 value) { put(p, value, 4); }
static void u64(Payload *p, ULONG64 value) { put(p, value, 8); }
static void pointer(Payload *p, ULONG64 value) { put(p, value, pointer_bytes); }
static void instance(Payload *p) { u16(p, 9); }
static void text(Payload *p, const WCHAR *s) { do u16(p, *s); while (*s++); }

/* write logs the payload, from within a method if one is given, and empties it. */
static void write(REGHANDLE provider, USHORT id, UCHAR version, UCHAR level, ULONGLONG keyword, Payload *p, Method from) {
    EVENT_DESCRIPTOR descriptor = {.Id = id, .Version = version, .Level = level, .Keyword = keyword};
    EVENT_DATA_DESCRIPTOR data = {(ULONGLONG)p->bytes, p->length};
    p->length = 0;
    if (!from) {
        EventWrite(provider, &descriptor, 1, &data);
        return;
    }
    from(provider, (Word)&descriptor, 1, (Word)&data, EventWrite);
    /* The real runtime follows an allocation with a stack of its own, but not a GC handle. */
    if (provider != runtime || keyword == GC_HANDLES) return;
    instance(p), u16(p, 0), u32(p, 1), pointer(p, (Word)from + RETURN_OFFSET), pointer(p, 0);
    write(provider, 82, 0, 0, STACK_WALK, p, NULL);
}

static void name_module(REGHANDLE provider, USHORT id) {
    Payload p = {0};
    u64(&p, MODULE), u64(&p, MODULE + 8), u32(&p, 8), u32(&p, 0), text(&p, L"C:\\Ops\\OpsConsole.exe"), text(&p, L""), instance(&p);
    for (int pdb = 0; pdb < 2; pdb++) u64(&p, 0), u64(&p, 0), u32(&p, 0), text(&p, L"");
    write(provider, id, 2, 4, LOADER, &p, NULL);
}

static void name_method(REGHANDLE provider, USHORT id, int i) {
    Payload p = {0};
    u64(&p, 0x6000 + 8 * i), u64(&p, MODULE), u64(&p, CODE + METHOD_BYTES * i), u32(&p, METHOD_BYTES), u32(&p, 0x06000001 + i), u32(&p, 8);
    text(&p, methods[i].type), text(&p, methods[i].name), text(&p, L"instance void  ()"), instance(&p);
    write(provider, id, 1, 5, JIT, &p, NULL);
}

static void name_type(ULONG64 type, const WCHAR *name) {
    Payload p = {0};
    /* old-framework: up to 4.6.2 a type is named once, and an earlier recording has had these. */
    if (types_named) return;
    u32(&p, 1), instance(&p), u64(&p, type), u64(&p, MODULE), u32(&p, 0x02000002), u32(&p, type == WAIT_HANDLE_TYPE ? 2 : 0), put(&p, 18, 1);
    text(&p, keywords & TYPE_NAMES ? name : L""), u32(&p, 0);
    write(runtime, 15, 0, 4, TYPES, &p, NULL);
}

static ULONG64 page_address(int i) { return LIST + 0x10000 + PAGE_BYTES * i; }

static void dump_heap(void) {
    Payload p = {0};
    name_type(LIST_TYPE, L"System.Object[]");
    name_type(PAGE_TYPE, L"Ops.Page");
    u32(&p, 0), u32(&p, 1), instance(&p), pointer(&p, LIST), put(&p, 2, 1), u32(&p, 0), pointer(&p, 0x900);
    write(runtime, 16, 0, 4, HEAP_DUMP, &p, NULL);
    u32(&p, 1), u64(&p, 1), instance(&p), u64(&p, 0x908), u64(&p, LIST), u64(&p, LIST_TYPE), u32(&p, 0), text(&p, L"OpenPages");
    write(runtime, 38, 0, 4, HEAP_DUMP, &p, NULL);
    u32(&p, 0), u32(&p, 1 + pages), instance(&p), pointer(&p, LIST), u64(&p, 8192), u64(&p, LIST_TYPE), u64(&p, pages);
    for (int i = 0; i < pages; i++) pointer(&p, page_address(i)), u64(&p, PAGE_BYTES), u64(&p, PAGE_TYPE), u64(&p, 0);
    write(runtime, 18, 0, 4, HEAP_DUMP, &p, NULL);
    /* Whoever stops listening before the collection ends gets no edges. slow-dump: a large heap. */
    Sleep(strstr(getenv("STANDIN_QUIRKS") ?: "", "slow-dump") ? 20000 : 500);
    u32(&p, 0), u32(&p, pages), instance(&p);
    for (int i = 0; i < pages; i++) pointer(&p, page_address(i)), u32(&p, 0);
    write(runtime, 19, 0, 4, HEAP_DUMP, &p, NULL);
}

static void run_gc(ULONG depth, ULONG reason) {
    Payload p = {0};
    u32(&p, ++collections), u32(&p, depth), u32(&p, reason), u32(&p, 0), instance(&p);
    write(runtime, 1, 1, 4, GC, &p, NULL);
    if (reason == 1 && (keywords & HEAP_DUMP)) dump_heap();
    put(&p, 2, 1), pointer(&p, LIST), u64(&p, 0x100000), u64(&p, 0x100000), instance(&p);
    write(runtime, 23, 0, 4, GC, &p, NULL);
    u32(&p, collections), u32(&p, depth), instance(&p);
    write(runtime, 2, 1, 4, GC, &p, NULL);
}

static void WINAPI on_runtime(const GUID *source, ULONG enabled, UCHAR level, ULONGLONG any, ULONGLONG all, EVENT_FILTER_DESCRIPTOR *filter, void *context) {
    EnterCriticalSection(&world);
    keywords = any;
    if (enabled && !(any & TYPES)) types_named = 0;
    say("keywords of %lu: %#llx", GetCurrentProcessId(), any);
    if (any & COLLECT) run_gc(2, 1);
    LeaveCriticalSection(&world);
}

static void WINAPI on_rundown(const GUID *source, ULONG enabled, UCHAR level, ULONGLONG any, ULONGLONG all, EVENT_FILTER_DESCRIPTOR *filter, void *context) {
    if (!(any & (START_RUNDOWN | END_RUNDOWN))) return;
    int end = (any & END_RUNDOWN) != 0;
    Payload p = {0};
    EnterCriticalSection(&world);
    name_module(rundown, 153 + end);
    for (int i = 0; i < method_count; i++) name_method(rundown, 143 + end, i);
    say("%s rundown of %lu", end ? "end" : "start", GetCurrentProcessId());
    instance(&p);
    write(rundown, 145 + end, 1, 4, JIT | LOADER, &p, NULL);
    LeaveCriticalSection(&world);
}

void start_runtime(int pointer_size) {
    static const BYTE allocates_40_bytes[] = {1, 4, 1, 0, 4, 0x42, 0, 0};
    pointer_bytes = pointer_size;
    types_named = strstr(getenv("STANDIN_QUIRKS") ?: "", "old-framework") != NULL;
    InitializeCriticalSection(&world);
    if (!VirtualAlloc((void *)CODE, 0x1000, MEM_COMMIT | MEM_RESERVE, PAGE_EXECUTE_READWRITE)) abort();
    memcpy((BYTE *)CODE + UNWIND_INFO, allocates_40_bytes, sizeof allocates_40_bytes);
    EventRegister(&runtime_id, on_runtime, NULL, &runtime);
    EventRegister(&rundown_id, on_rundown, NULL, &rundown);
    EventRegister(&framework_id, NULL, NULL, &framework);
    name_module(runtime, 152);
}

/* An exiting runtime lists its precompiled methods only if they were asked for. */
void stop_runtime(void) {
    if (!(keywords & END_ENUMERATION) || !(keywords & PRECOMPILED)) return;
    methods[method_count].type = L"System.Threading.Thread", methods[method_count].name = L"Start";
    name_method(runtime, 144, method_count);
}

Method jit(const WCHAR *type, const WCHAR *name) {
    /* sub rsp, 40; call [rsp+80]; add rsp, 40; ret */
    static const BYTE body[] = {0x48, 0x83, 0xEC, 0x28, 0xFF, 0x54, 0x24, 0x50, 0x48, 0x83, 0xC4, 0x28, 0xC3};
    int i = method_count;
    methods[i].type = type, methods[i].name = name;
    functions[i] = (RUNTIME_FUNCTION){METHOD_BYTES * i, METHOD_BYTES * i + sizeof body, UNWIND_INFO};
    RtlAddFunctionTable(&functions[i], 1, CODE);
    name_method(runtime, 143, method_count++);
    return memcpy((BYTE *)CODE + METHOD_BYTES * i, body, sizeof body);
}

void allocate(Method from) {
    Payload p = {0};
    EnterCriticalSection(&world);
    u32(&p, 100000), u32(&p, 0), instance(&p), u64(&p, 100000), pointer(&p, PAGE_TYPE), text(&p, L"Ops.Page"), u32(&p, 0), pointer(&p, page_address(pages++));
    write(runtime, 10, 3, 5, GC, &p, from);
    LeaveCriticalSection(&world);
}

void alloc_gc_handle(Method from) {
    Payload p = {0};
    pointer(&p, 0x1000 + 8 * gc_handles++), pointer(&p, LIST), u32(&p, 2), u32(&p, 0), u64(&p, 1), instance(&p);
    write(runtime, 30, 0, 4, GC_HANDLES, &p, from);
}

void arm_timer(Method from, int firings) {
    enum { TIMER = 0x4000000, THREAD_TRANSFER = 0x10 };
    Payload p = {0};
    u64(&p, TIMER), u32(&p, 1), text(&p, L""), u32(&p, TRUE);
    write(framework, 150, 0, 4, THREAD_TRANSFER, &p, from);
    while (firings--) {
        u64(&p, TIMER), u32(&p, 1), text(&p, L"");
        write(framework, 151, 0, 4, THREAD_TRANSFER, &p, NULL);
    }
}

static struct { HANDLE *handles; int count; } finalizable;

static DWORD WINAPI finalize(void *unused) {
    Payload p = {0};
    instance(&p);
    write(runtime, 14, 1, 4, GC, &p, NULL);
    for (int i = 0; i < finalizable.count; i++) {
        pointer(&p, WAIT_HANDLE_TYPE), pointer(&p, 0x3000000 + 32 * i), instance(&p);
        write(runtime, 29, 0, 5, GC, &p, NULL);
        name_type(WAIT_HANDLE_TYPE, L"Microsoft.Win32.SafeHandles.SafeWaitHandle");
        CloseHandle(finalizable.handles[i]);
    }
    u32(&p, finalizable.count), instance(&p);
    write(runtime, 13, 1, 4, GC, &p, NULL);
    return 0;
}

void collect(HANDLE *unreachable, int count) {
    EnterCriticalSection(&world);
    run_gc(0, 0);
    LeaveCriticalSection(&world);
    finalizable.handles = unreachable, finalizable.count = count;
    HANDLE finalizer = CreateThread(NULL, 0, finalize, NULL, 0, NULL);
    WaitForSingleObject(finalizer, INFINITE);
    CloseHandle(finalizer);
}
