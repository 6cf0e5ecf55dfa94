/* Walks a stack as the kernel does: by unwind tables, and only within the thread's own stack. */
#include "standin.h"

extern IMAGE_DOS_HEADER __ImageBase;
NTSTATUS WINAPI LdrFindEntryForAddress(const void *, void **);

/* The kernel cannot call a process back for unwind data, so of jitted code it sees only the growable tables. */
typedef struct Table {
    struct Table *next;
    RUNTIME_FUNCTION *functions;
    volatile DWORD count;
    ULONG64 base, end;
} Table;

static Table *tables;
static SRWLOCK tables_lock;
static const BYTE *callback_dispatcher;

static NTSTATUS WINAPI on_add_table(Table **added, RUNTIME_FUNCTION *functions, DWORD count, DWORD most, ULONG64 base, ULONG64 end) {
    Table *table = HeapAlloc(GetProcessHeap(), 0, sizeof(Table));
    AcquireSRWLockExclusive(&tables_lock);
    *table = (Table){tables, functions, count, base, end};
    tables = table;
    ReleaseSRWLockExclusive(&tables_lock);
    *added = table;
    return 0;
}

static void WINAPI on_grow_table(Table *table, DWORD count) { table->count = count; }

static void WINAPI on_delete_table(Table *table) {
    AcquireSRWLockExclusive(&tables_lock);
    Table **link = &tables;
    while (*link && *link != table) link = &(*link)->next;
    if (*link) *link = table->next;
    ReleaseSRWLockExclusive(&tables_lock);
    HeapFree(GetProcessHeap(), 0, table);
}

void prepare_stack_walks(void) {
    callback_dispatcher = entry_point(L"ntdll.dll", "KiUserCallbackDispatcher");
    divert(entry_point(L"ntdll.dll", "RtlAddGrowableFunctionTable"), on_add_table);
    divert(entry_point(L"ntdll.dll", "RtlGrowFunctionTable"), on_grow_table);
    divert(entry_point(L"ntdll.dll", "RtlDeleteGrowableFunctionTable"), on_delete_table);
}

static RUNTIME_FUNCTION *search_table(const Table *table, ULONG64 address) {
    if (address < table->base || address >= table->end) return NULL;
    DWORD offset = address - table->base, low = 0, high = table->count;
    while (low < high) {
        DWORD middle = (low + high) / 2;
        RUNTIME_FUNCTION *function = &table->functions[middle];
        if (offset < function->BeginAddress) high = middle;
        else if (offset >= function->EndAddress) low = middle + 1;
        else return function;
    }
    return NULL;
}

/* find_function copies the entry, since the runtime replaces its tables as they grow. A freed method's has no unwind data. */
static bool find_function(ULONG64 address, ULONG64 *base, RUNTIME_FUNCTION *copy) {
    void *module;
    RUNTIME_FUNCTION *function = NULL;
    if (LdrFindEntryForAddress((void *)address, &module) == 0) {
        function = RtlLookupFunctionEntry(address, base, NULL);
        if (function) *copy = *function;
        return function;
    }
    AcquireSRWLockShared(&tables_lock);
    for (Table *table = tables; table && !function; table = table->next) {
        function = search_table(table, address);
        if (!function) continue;
        *copy = *function;
        *base = table->base;
    }
    ReleaseSRWLockShared(&tables_lock);
    return function && copy->UnwindData;
}

static bool on_stack(ULONG64 address) {
    NT_TIB *thread = (NT_TIB *)NtCurrentTeb();
    return address >= (ULONG64)thread->StackLimit && address < (ULONG64)thread->StackBase;
}

/* What Wine 8 saves of a thread as it makes a system call. A callback from that call gets a new one, which leads back to it. */
typedef struct SystemCall {
    ULONG64 rax, rbx, rcx, rdx, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15, rip, segments, eflags, rsp, stack_segment, rbp;
    struct SystemCall *previous;
} SystemCall;

/* Windows unwinds from a window procedure to the call that caused its message. Wine's own frames lie between, and have no tables. */
static bool resume_before_callback(CONTEXT *context, const SystemCall **call) {
    enum { SYSTEM_CALL_IN_TEB = 0x328 };
    if (!*call) *call = (SystemCall *)__readgsqword(SYSTEM_CALL_IN_TEB);
    const SystemCall *outer = (*call)->previous;
    if (!outer || !on_stack(outer->rsp)) return false;
    *call = outer;
    /* The system call's stub has no frame, so its caller's address is on top. */
    context->Rip = *(ULONG64 *)outer->rsp;
    context->Rsp = outer->rsp + sizeof(ULONG64);
    context->Rbp = outer->rbp, context->Rbx = outer->rbx, context->Rsi = outer->rsi, context->Rdi = outer->rdi;
    context->R12 = outer->r12, context->R13 = outer->r13, context->R14 = outer->r14, context->R15 = outer->r15;
    return true;
}

/* walk_stack puts the system call at entry in place of the stand-in's own frames. */
void walk_stack(Stack *stack, const void *entry) {
    enum { AFTER_SYSCALL = 0x14 };
    CONTEXT context;
    const SystemCall *call = NULL;
    RtlCaptureContext(&context);
    stack->frames[0] = (ULONG64)entry + AFTER_SYSCALL;
    stack->count = 1;
    while (stack->count < MAX_FRAMES && context.Rip && on_stack(context.Rsp)) {
        ULONG64 base = 0, frame;
        void *handler_data;
        RUNTIME_FUNCTION function;
        bool found = find_function(context.Rip, &base, &function);
        if (base != (ULONG64)&__ImageBase) stack->frames[stack->count++] = context.Rip;
        if (!found) return;
        if ((BYTE *)base + function.BeginAddress == callback_dispatcher) {
            if (resume_before_callback(&context, &call)) continue;
            return;
        }
        int frame_register = ((BYTE *)base + function.UnwindData)[3] & 0xF;
        if (frame_register && !on_stack((&context.Rax)[frame_register])) return;
        RtlVirtualUnwind(UNW_FLAG_NHANDLER, base, context.Rip, &function, &context, &handler_data, &frame, NULL);
    }
}
