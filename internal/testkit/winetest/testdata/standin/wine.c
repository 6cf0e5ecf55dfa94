/* Makes Wine 8 answer as Windows does, where leaktrace or the .NET runtime would notice the difference. */
#include "standin.h"

/* Windows starts an instance that has neither read nor write access disconnected, and go-winio's listener counts on that.
 * Wine lets a client in, who then waits for ever. So the instance is used up here. */
HOOK(NtCreateNamedPipeFile) {
    NTSTATUS status = NtCreateNamedPipeFile_hook.original(ARGUMENTS);
    if (status) return status;
    report_open(*(Word *)a, &NtCreateNamedPipeFile_hook);
    if ((ULONG)b != SYNCHRONIZE) return status;
    HANDLE client;
    IO_STATUS_BLOCK outcome;
    OBJECT_ATTRIBUTES name = {.Length = sizeof name, .Attributes = OBJ_CASE_INSENSITIVE, .ObjectName = ((OBJECT_ATTRIBUTES *)c)->ObjectName};
    if (!NtOpenFile(&client, SYNCHRONIZE, &name, &outcome, 0, 0)) NtClose(client);
    return status;
}

/* Wine says that every process has no handles. */
HOOK(NtQueryInformationProcess) {
    NTSTATUS status = NtQueryInformationProcess_hook.original(ARGUMENTS);
    if (status || (ULONG)b != ProcessHandleCount) return status;
    ULONG pid = GetProcessId((HANDLE)a);
    EACH_PROCESS(process) if (process->pid == pid) *(ULONG *)c = process->handle_count;
    return status;
}

HOOK(NtQueryInformationToken) {
    NTSTATUS status = NtQueryInformationToken_hook.original(ARGUMENTS);
    if (!status && (ULONG)b == TokenElevation) *(DWORD *)c = !quirk("not-elevated");
    return status;
}

HOOK(NtSetSystemInformation) {
    enum { PERFORMANCE_TRACE = 31 };
    if ((ULONG)a == PERFORMANCE_TRACE) return set_trace_information((BYTE *)b, c);
    return NtSetSystemInformation_hook.original(ARGUMENTS);
}

/* For a process on no console of the caller's, Windows succeeds and leaves a stale entry in the console's host. */
static BOOL WINAPI on_GenerateConsoleCtrlEvent(DWORD event, DWORD group) {
    DWORD pids[64], count = GetConsoleProcessList(pids, ARRAYSIZE(pids));
    for (DWORD i = 0; i < min(count, ARRAYSIZE(pids)); i++)
        if (pids[i] == group) return TRUE;
    return violation(__func__, "a process on this console", TRUE);
}

/* Wine's advapi32 lacks this call. Without it an EventSource stays off, and so no timer is logged. */
static FARPROC WINAPI on_GetProcAddress(HMODULE module, const char *name) {
    if (!IS_INTRESOURCE(name) && strcmp(name, "EnumerateTraceGuidsEx") == 0) return (FARPROC)(void *)EnumerateTraceGuidsEx;
    return GetProcAddress(module, name);
}

void mend_library(BYTE *module) {
    if (module == (BYTE *)GetModuleHandleW(L"coreclr.dll")) redirect_import(module, GetProcAddress, on_GetProcAddress);
}

void mend_wine(void) {
    WRAP(NtCreateNamedPipeFile);
    WRAP(NtQueryInformationProcess);
    WRAP(NtQueryInformationToken);
    WRAP(NtSetSystemInformation);
    divert(entry_point(L"kernelbase.dll", "GenerateConsoleCtrlEvent"), on_GenerateConsoleCtrlEvent);
}
