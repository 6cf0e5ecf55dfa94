/* Plays the object manager: diverts ntdll's system calls, so that the handles and threads that a program
 * really makes are logged with the return addresses that are really on its stack. */
#include "standin.h"

NTSTATUS WINAPI NtResumeThread(HANDLE, ULONG *);

static Handle *slot_of(Word value) { return self && value && value / 4 < MAX_HANDLES ? &self->handles[value / 4] : NULL; }

/* identify asks Wine for the handle's type index and name. */
static bool identify(Word value, Handle *h) {
    enum { TYPE_INDEX_OFFSET = 90 };
    union { UNICODE_STRING name; BYTE bytes[1024]; } info;
    if (NtQueryObject((HANDLE)value, ObjectTypeInformation, &info, sizeof info, NULL)) return false;
    *h = (Handle){0, info.bytes[TYPE_INDEX_OFFSET]};
    memcpy(machine->type_names[h->type], info.name.Buffer, min(info.name.Length, sizeof machine->type_names[0] - 2));
    if (!NtQueryObject((HANDLE)value, ObjectNameInformation, &info, sizeof info, NULL) && info.name.Length)
        memcpy(h->name, info.name.Buffer, min(info.name.Length, sizeof h->name - 2));
    return true;
}

/* enter adds a handle to the process's table. Callers hold the lock. */
static void enter(Handle *slot, const Handle *identified, ULONG64 object) {
    if (!slot->object) self->handle_count++;
    *slot = *identified;
    slot->object = object;
}

void report_open(Word value, const Hook *hook) {
    Handle *slot = slot_of(value), identified;
    if (!slot || !identify(value, &identified)) return;
    Stack stack;
    walk_stack(&stack, hook->entry);
    LOCKED;
    enter(slot, &identified, new_object());
    log_handle(CREATE_HANDLE, value, slot, &stack);
}

/* The source may be a pseudo-handle, which is in no table. */
static void report_duplicate(Word source, Word value, const Hook *hook) {
    Handle *slot = slot_of(value), *original = slot_of(source), identified;
    if (!slot || !identify(value, &identified)) return;
    Stack stack;
    walk_stack(&stack, hook->entry);
    LOCKED;
    enter(slot, &identified, original && original->object ? original->object : new_object());
    log_duplicate(source, value, slot, &stack);
}

/* A handle that is older than the stand-in, or came from a call that is not diverted, is first met here. */
static void report_close(Word value, const Hook *hook) {
    Handle *slot = slot_of(value), identified;
    bool known = slot && slot->object;
    if (!slot || (!known && !identify(value, &identified))) return;
    Stack stack;
    walk_stack(&stack, hook->entry);
    LOCKED;
    if (!known) enter(slot, &identified, new_object());
    log_handle(CLOSE_HANDLE, value, slot, &stack);
    slot->object = 0;
    self->handle_count--;
}

/* Each of these returns its new handle through the parameter named. */
#define OPENERS(X) \
    X(NtCreateEvent, a) X(NtCreateFile, a) X(NtCreateIoCompletion, a) X(NtCreateJobObject, a) X(NtCreateKey, a) \
    X(NtCreateMutant, a) X(NtCreateSection, a) X(NtCreateSemaphore, a) X(NtCreateTimer, a) X(NtDuplicateToken, f) \
    X(NtOpenDirectoryObject, a) X(NtOpenEvent, a) X(NtOpenFile, a) X(NtOpenKey, a) X(NtOpenKeyEx, a) X(NtOpenMutant, a) \
    X(NtOpenProcess, a) X(NtOpenProcessToken, c) X(NtOpenProcessTokenEx, d) X(NtOpenSection, a) X(NtOpenSemaphore, a) \
    X(NtOpenSymbolicLinkObject, a) X(NtOpenThread, a) X(NtOpenThreadToken, d) X(NtOpenThreadTokenEx, e)

#define DEFINE_OPENER(name, opened) \
    HOOK(name) { \
        NTSTATUS status = name##_hook.original(ARGUMENTS); \
        if (status >= 0) report_open(*(Word *)opened, &name##_hook); \
        return status; \
    }
OPENERS(DEFINE_OPENER)

HOOK(NtClose) {
    report_close(a, &NtClose_hook);
    return NtClose_hook.original(ARGUMENTS);
}

static bool is_self(Word process) { return (HANDLE)process == GetCurrentProcess() || GetProcessId((HANDLE)process) == GetCurrentProcessId(); }

/* Only duplicates into this process are modelled. */
HOOK(NtDuplicateObject) {
    Word source = is_self(a) ? b : (Word)INVALID_HANDLE_VALUE, to_process = c, *duplicate = (Word *)d, options = g;
    if (options & DUPLICATE_CLOSE_SOURCE) report_close(source, &NtDuplicateObject_hook);
    NTSTATUS status = NtDuplicateObject_hook.original(ARGUMENTS);
    if (!status && duplicate && is_self(to_process)) report_duplicate(source, *duplicate, &NtDuplicateObject_hook);
    return status;
}

/* The thread is held until its start is logged. */
HOOK(NtCreateThreadEx) {
    enum { SUSPENDED = 1 };
    HANDLE *thread = (HANDLE *)a;
    Word process = d, start = e, flags = g;
    g = flags | SUSPENDED;
    NTSTATUS status = NtCreateThreadEx_hook.original(ARGUMENTS);
    if (status) return status;
    if (self && is_self(process)) {
        Stack stack;
        walk_stack(&stack, NtCreateThreadEx_hook.entry);
        ULONG tid = GetThreadId(*thread);
        LOCKED;
        log_thread_start(tid, start, &stack);
    }
    report_open((Word)*thread, &NtCreateThreadEx_hook);
    if (!(flags & SUSPENDED)) NtResumeThread(*thread, NULL);
    return status;
}

HOOK(NtSetInformationThread) {
    enum { THREAD_NAME = 38 };
    const UNICODE_STRING *name = (UNICODE_STRING *)c;
    if (self && (ULONG)b == THREAD_NAME && name) {
        ULONG tid = GetThreadId((HANDLE)a);
        EACH_THREAD(thread, self)
            if (tid && thread->tid == tid) lstrcpynW(thread->name, name->Buffer, min(name->Length / 2 + 1, ARRAYSIZE(thread->name)));
    }
    return NtSetInformationThread_hook.original(ARGUMENTS);
}

HOOK(NtCreateUserProcess) {
    Word *process = (Word *)a, *thread = (Word *)b;
    NTSTATUS status = NtCreateUserProcess_hook.original(ARGUMENTS);
    if (status) return status;
    report_open(*thread, &NtCreateUserProcess_hook);
    report_open(*process, &NtCreateUserProcess_hook);
    return status;
}

/* A crash does not tell the libraries. */
HOOK(NtTerminateProcess) {
    if (a && is_self(a)) leave();
    return NtTerminateProcess_hook.original(ARGUMENTS);
}

void hook_handles(void) {
#define WRAP_OPENER(name, opened) WRAP(name);
    OPENERS(WRAP_OPENER)
    WRAP(NtClose);
    WRAP(NtDuplicateObject);
    WRAP(NtCreateThreadEx);
    WRAP(NtSetInformationThread);
    WRAP(NtCreateUserProcess);
    WRAP(NtTerminateProcess);
}
