/* Plays the object manager: diverts ntdll's system calls, so that the handles a program
 * really opens and closes are logged with the return addresses that are really on its stack. */
#include "standin.h"

/* Wine's system call stubs are this long and run from any address. */
enum { STUB_BYTES = 32 };

extern IMAGE_DOS_HEADER __ImageBase;

typedef ULONG_PTR Word;
#define PARAMETERS Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j, Word k
#define ARGUMENTS a, b, c, d, e, f, g, h, i, j, k
typedef struct { BYTE *entry; NTSTATUS (*original)(PARAMETERS); } Hook;

static bool on_stack(ULONG64 address) {
    NT_TIB *thread = (NT_TIB *)NtCurrentTeb();
    return address >= (ULONG64)thread->StackLimit && address < (ULONG64)thread->StackBase;
}

/* walk_stack unwinds as the kernel does: by unwind tables, and only within the thread's own stack. */
void walk_stack(Stack *stack, const void *entry_point) {
    CONTEXT context;
    RtlCaptureContext(&context);
    stack->frames[0] = (ULONG64)entry_point + 0x14;
    stack->count = 1;
    while (stack->count < MAX_FRAMES && context.Rip && on_stack(context.Rsp)) {
        ULONG64 base = 0, frame;
        void *handler_data;
        RUNTIME_FUNCTION *function = RtlLookupFunctionEntry(context.Rip, &base, NULL);
        if (base != (ULONG64)&__ImageBase) stack->frames[stack->count++] = context.Rip;
        if (!function) return;
        int frame_register = ((BYTE *)base + function->UnwindData)[3] & 0xF;
        if (frame_register && !on_stack((&context.Rax)[frame_register])) return;
        RtlVirtualUnwind(UNW_FLAG_NHANDLER, base, context.Rip, function, &context, &handler_data, &frame, NULL);
    }
}

/* identify asks Wine for the handle's type index and name. */
static bool identify(HANDLE handle, Handle *h) {
    enum { TYPE_INDEX_OFFSET = 90 };
    union { UNICODE_STRING name; BYTE bytes[1024]; } info;
    if (NtQueryObject(handle, ObjectTypeInformation, &info, sizeof info, NULL)) return false;
    *h = (Handle){new_object(), info.bytes[TYPE_INDEX_OFFSET]};
    memcpy(machine->type_names[h->type], info.name.Buffer, min(info.name.Length, sizeof machine->type_names[0] - 2));
    if (!NtQueryObject(handle, ObjectNameInformation, &info, sizeof info, NULL) && info.name.Length)
        memcpy(h->name, info.name.Buffer, min(info.name.Length, sizeof h->name - 2));
    return true;
}

static void report(UCHAR opcode, Word value, const Hook *hook) {
    if (!self || value / 4 >= MAX_HANDLES) return;
    Stack stack;
    walk_stack(&stack, hook->entry);
    LOCKED;
    Handle *h = &self->handles[value / 4];
    if (!h->object) {
        if (!identify((HANDLE)value, h)) return;
        self->handle_count++;
    }
    log_handle(opcode, value, h, &stack);
    if (opcode == CLOSE_HANDLE) {
        h->object = 0;
        self->handle_count--;
    }
}

/* Each of these returns its new handle through its first parameter. */
#define OPENERS(X) X(NtCreateEvent) X(NtCreateMutant) X(NtCreateSemaphore) X(NtCreateJobObject) X(NtCreateFile)

#define DEFINE_OPENER(name) \
    static Hook name##_hook; \
    static NTSTATUS on_##name(PARAMETERS) { \
        NTSTATUS status = name##_hook.original(ARGUMENTS); \
        if (status >= 0) report(CREATE_HANDLE, *(Word *)a, &name##_hook); \
        return status; \
    }
OPENERS(DEFINE_OPENER)

static Hook NtClose_hook, NtSetSystemInformation_hook, NtQueryInformationProcess_hook;

static NTSTATUS on_NtClose(PARAMETERS) {
    report(CLOSE_HANDLE, a, &NtClose_hook);
    return NtClose_hook.original(ARGUMENTS);
}

static NTSTATUS on_NtSetSystemInformation(PARAMETERS) {
    enum { PERFORMANCE_TRACE = 31 };
    if ((ULONG)a == PERFORMANCE_TRACE) return set_trace_information((BYTE *)b, c);
    return NtSetSystemInformation_hook.original(ARGUMENTS);
}

/* Wine says that every process has no handles. */
static NTSTATUS on_NtQueryInformationProcess(PARAMETERS) {
    NTSTATUS status = NtQueryInformationProcess_hook.original(ARGUMENTS);
    if (status || (ULONG)b != ProcessHandleCount) return status;
    ULONG pid = GetProcessId((HANDLE)a);
    EACH_PROCESS(p) if (p->pid == pid) *(ULONG *)c = p->handle_count;
    return status;
}

static Hook NtQueryInformationToken_hook, NtGdiCreatePen_hook, NtUserCreateAcceleratorTable_hook;

static NTSTATUS on_NtQueryInformationToken(PARAMETERS) {
    NTSTATUS status = NtQueryInformationToken_hook.original(ARGUMENTS);
    if (!status && (ULONG)b == TokenElevation) *(DWORD *)c = !quirk("not-elevated");
    return status;
}

static Word make_gui_object(const Hook *hook, PARAMETERS) {
    Word value = ((Word (*)(PARAMETERS))(void *)hook->original)(ARGUMENTS);
    Stack stack;
    walk_stack(&stack, hook->entry);
    LOCKED;
    if (self && value) log_gui_creation(hook == &NtGdiCreatePen_hook, value, &stack);
    return value;
}

static Word on_NtGdiCreatePen(PARAMETERS) { return make_gui_object(&NtGdiCreatePen_hook, ARGUMENTS); }
static Word on_NtUserCreateAcceleratorTable(PARAMETERS) { return make_gui_object(&NtUserCreateAcceleratorTable_hook, ARGUMENTS); }

/* For a process on no console of the caller's, Windows succeeds and leaves a stale entry in the console's host. */
static BOOL WINAPI on_GenerateConsoleCtrlEvent(DWORD event, DWORD group) {
    DWORD pids[64], count = GetConsoleProcessList(pids, ARRAYSIZE(pids));
    for (DWORD i = 0; i < min(count, ARRAYSIZE(pids)); i++)
        if (pids[i] == group) return TRUE;
    return violation(__func__, "a process on this console", TRUE);
}

static BYTE *entry_point(const char *name) {
    return (BYTE *)(GetProcAddress(GetModuleHandleW(L"ntdll.dll"), name) ?: GetProcAddress(GetModuleHandleW(L"win32u.dll"), name));
}

static void divert(BYTE *entry, void *replacement) {
    BYTE jump[12] = {0x48, 0xB8, [10] = 0xFF, 0xE0}; /* mov rax, replacement; jmp rax */
    DWORD protection;
    memcpy(jump + 2, &replacement, 8);
    VirtualProtect(entry, sizeof jump, PAGE_EXECUTE_READWRITE, &protection);
    memcpy(entry, jump, sizeof jump);
    VirtualProtect(entry, sizeof jump, protection, &protection);
}

static void wrap(Hook *hook, const char *name, void *replacement) {
    hook->entry = entry_point(name);
    hook->original = memcpy(VirtualAlloc(NULL, STUB_BYTES, MEM_COMMIT, PAGE_EXECUTE_READWRITE), hook->entry, STUB_BYTES);
    divert(hook->entry, replacement);
}

void install_hooks(void) {
#define WRAP(name) wrap(&name##_hook, #name, on_##name);
    OPENERS(WRAP) WRAP(NtClose) WRAP(NtSetSystemInformation) WRAP(NtQueryInformationProcess)
    WRAP(NtQueryInformationToken) WRAP(NtGdiCreatePen) WRAP(NtUserCreateAcceleratorTable)
    divert((BYTE *)GetProcAddress(GetModuleHandleW(L"kernelbase.dll"), "GenerateConsoleCtrlEvent"), on_GenerateConsoleCtrlEvent);
    divert(entry_point("EtwEventRegister"), EventRegister);
    divert(entry_point("EtwEventUnregister"), EventUnregister);
    divert(entry_point("EtwEventWrite"), EventWrite);
}
