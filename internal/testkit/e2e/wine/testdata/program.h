/* What the test programs share. They speak to the test in lines on stdout. */
#pragma once
#include <windows.h>
#include <evntrace.h>
#include <evntcons.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define say(...) (printf(__VA_ARGS__), putchar('\n'), fflush(stdout))

/* await_file reports that the program has come this far, and waits for the test to create the named file. */
static inline void await_file(const char *name) {
    say("waiting for %s as %lu", name, GetCurrentProcessId());
    for (int i = 0; GetFileAttributesA(name) == INVALID_FILE_ATTRIBUTES; i++) {
        if (i == 30000) exit(99);
        Sleep(20);
    }
}
