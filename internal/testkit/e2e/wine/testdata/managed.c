/* A program for the scripted runtime. Its arguments say what to do, in turn:
 *
 *   work N       N rounds, each of 40 polls and then a collection; a poll leaves an event to
 *                the finalizer and disposes of another, and leaks a GC handle and a page
 *   timer N      arms a timer that fires N times
 *   await FILE   waits for a file to appear
 *   late FILE    as the first argument, waits for a file before it starts the runtime
 *   leave WORDS  runs itself with these arguments, and does not wait
 *
 * With -NoProfile first, it stands in for doctor's PowerShell.
 */
#include "runtime.h"
#include <process.h>
#include <stdbool.h>

enum { POLLS = 40 };

int main(int count, char **words) {
    const char *quirks = getenv("STANDIN_QUIRKS");
    if (count > 2 && !strcmp(words[1], "late")) await_file(words[2]);
    if (count > 2 && !strcmp(words[1], "leave")) return _spawnl(_P_NOWAIT, words[0], words[0], words[2], NULL) == -1;
    bool powershell = count > 1 && !strcmp(words[1], "-NoProfile");
    static char *script[] = {"", "work", "5", "timer", "7"};
    if (powershell) count = 5, words = script;
    start_runtime(quirks && strstr(quirks, "wow64") ? 4 : 8);
    Method poll = jit(L"Ops.StatusPoller", L"Poll"), refresh = jit(L"Ops.StatusPoller", L"Refresh");
    Method pin = jit(L"Ops.Interop", L"Register"), open_page = jit(L"Ops.Pages", L"Open");
    for (int i = 1; i + 1 < count; i += 2) {
        if (!strcmp(words[i], "await")) await_file(words[i + 1]);
        else if (!strcmp(words[i], "timer")) arm_timer(open_page, atoi(words[i + 1]));
        else for (int round = atoi(words[i + 1]); round > 0; round--) {
            HANDLE dropped[POLLS];
            for (int n = 0; n < POLLS; n++) {
                dropped[n] = (HANDLE)poll(0, TRUE, FALSE, 0, CreateEventW);
                refresh(refresh(0, TRUE, FALSE, 0, CreateEventW), 0, 0, 0, CloseHandle);
                alloc_gc_handle(pin);
                allocate(open_page);
            }
            collect(dropped, POLLS);
        }
    }
    if (powershell) Sleep(4000);
    stop_runtime();
    return 0;
}
