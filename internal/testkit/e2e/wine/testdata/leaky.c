/* A native program that does as its arguments say, in turn:
 *
 *   work N            N rounds, each of which leaks an event and closes another; every third leaks a semaphore
 *   flood RATE SECS   logs about RATE records a second for handles that are closed at once
 *   spawn ARGUMENTS   runs itself with these arguments, and waits
 *   leave ARGUMENTS   the same, but does not wait
 *   draw N            leaks N pens and N accelerator tables
 *   hold FILE         keeps a file open, and lets nobody else open or replace it, for 7 seconds
 *   await FILE        waits for a file to appear
 *   traced SECS       waits up to this long for handle tracing to begin
 *   sleep MILLIS
 *   idle MILLIS       starts a thread that sleeps
 *   logger NAME       starts a kernel logger and leaves it running
 *   stop NAME         stops a session, and says whether there was one
 *   signal EVENT      gives leaktrace.exe a console event, as a console does: 0 is Ctrl-C, 2 is close
 *   exit N
 */
#include "program.h"
#include <tlhelp32.h>

__attribute__((noinline)) void leak_event(void) { if (!CreateEventW(NULL, FALSE, FALSE, NULL)) abort(); }
__attribute__((noinline)) void leak_semaphore(void) { if (!CreateSemaphoreW(NULL, 0, 1, L"leaky-semaphore")) abort(); }
__attribute__((noinline)) void use_event(void) { if (!CloseHandle(CreateEventW(NULL, TRUE, FALSE, NULL))) abort(); }

static void work(int rounds) {
    for (int i = 1; i <= rounds; i++) {
        use_event();
        leak_event();
        if (i % 3 == 0) leak_semaphore();
    }
}

static void *standin(const char *name) { return GetProcAddress(GetModuleHandleW(L"sechost.dll"), name); }

static void await_tracing(int seconds) {
    BOOL (*tracing)(void) = standin("StandinTracing");
    say("waiting for tracing as %lu", GetCurrentProcessId());
    for (int left = 50 * seconds; !tracing(); Sleep(20))
        if (--left == 0) exit(99);
}

static void flood(double rate, double seconds) {
    /* A pair is two events and, on average, two and a half stack records. */
    const double records_per_pair = 4.5;
    const ULONG batch = 500;
    void (*log_pairs)(HANDLE, ULONG) = standin("StandinFlood");
    HANDLE model = CreateEventW(NULL, FALSE, FALSE, NULL);
    ULONG64 start = GetTickCount64(), pairs = 0;
    for (; pairs * records_per_pair < rate * seconds; pairs += batch) {
        while (pairs * records_per_pair / rate * 1000 > GetTickCount64() - start) Sleep(1);
        log_pairs(model, batch);
    }
    say("flooded %llu pairs in %llu ms", pairs, GetTickCount64() - start);
}

__attribute__((noinline)) void leak_pen(void) { if (!CreatePen(PS_SOLID, 1, 0)) abort(); }
__attribute__((noinline)) void leak_keys(void) { if (!CreateAcceleratorTableW(&(ACCEL){0}, 1)) abort(); }

static void hold(const char *name) {
    HANDLE file;
    while ((file = CreateFileA(name, GENERIC_READ, 0, NULL, OPEN_EXISTING, 0, NULL)) == INVALID_HANDLE_VALUE) Sleep(20);
    say("holding %s", name);
    Sleep(7000);
    CloseHandle(file);
}

static void spawn(const char *self, const char *arguments, DWORD patience) {
    char line[1024];
    STARTUPINFOA startup = {sizeof startup};
    PROCESS_INFORMATION child;
    snprintf(line, sizeof line, "\"%s\" %s", self, arguments);
    if (!CreateProcessA(NULL, line, NULL, NULL, TRUE, 0, NULL, NULL, &startup, &child)) abort();
    WaitForSingleObject(child.hProcess, patience);
}

static void control(const char *verb, const char *narrow_name) {
    struct { EVENT_TRACE_PROPERTIES p; WCHAR name[64]; } block = {{
        .Wnode = {.BufferSize = sizeof block, .Guid.Data1 = rand() ^ GetTickCount(), .ClientContext = 1, .Flags = WNODE_FLAG_TRACED_GUID},
        .BufferSize = 64, .LogFileMode = EVENT_TRACE_REAL_TIME_MODE | EVENT_TRACE_SYSTEM_LOGGER_MODE, .LoggerNameOffset = sizeof block.p}};
    WCHAR name[64];
    TRACEHANDLE session;
    mbstowcs(name, narrow_name, 64);
    ULONG error = strcmp(verb, "stop") ? StartTraceW(&session, name, &block.p) : ControlTraceW(0, name, &block.p, EVENT_TRACE_CONTROL_STOP);
    say("%s %s: %lu", verb, narrow_name, error);
}

static void signal_leaktrace(ULONG_PTR event) {
    PROCESSENTRY32 entry = {sizeof entry};
    HANDLE processes = CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0);
    void *routine = GetProcAddress(GetModuleHandleW(L"kernelbase.dll"), "CtrlRoutine");
    while (Process32Next(processes, &entry))
        if (!strcmp(entry.szExeFile, "leaktrace.exe"))
            CreateRemoteThread(OpenProcess(PROCESS_ALL_ACCESS, FALSE, entry.th32ProcessID), NULL, 0, routine, (void *)event, 0, NULL);
}

int main(int count, char **words) {
    for (int i = 1; i + 1 < count; i += 2) {
        const char *verb = words[i], *argument = words[i + 1];
        if (!strcmp(verb, "work")) work(atoi(argument));
        else if (!strcmp(verb, "flood")) flood(atof(argument), atof(words[++i + 1]));
        else if (!strcmp(verb, "spawn")) spawn(words[0], argument, INFINITE);
        else if (!strcmp(verb, "leave")) spawn(words[0], argument, 0);
        else if (!strcmp(verb, "draw")) for (int n = atoi(argument); n > 0; n--) leak_pen(), leak_keys();
        else if (!strcmp(verb, "hold")) hold(argument);
        else if (!strcmp(verb, "await")) await_file(argument);
        else if (!strcmp(verb, "traced")) await_tracing(atoi(argument));
        else if (!strcmp(verb, "sleep")) Sleep(atoi(argument));
        else if (!strcmp(verb, "idle")) CreateThread(NULL, 0, (void *)Sleep, (void *)(INT_PTR)atoi(argument), 0, NULL);
        else if (!strcmp(verb, "signal")) signal_leaktrace(atoi(argument));
        else if (!strcmp(verb, "exit")) return atoi(argument);
        else control(verb, argument);
    }
    return 0;
}
