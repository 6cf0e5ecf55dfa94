/* Runs the command line in SPAWN, writes that process's id to the file named by its argument, and waits for it.
 * A Windows process's id cannot be learnt from outside Wine. */
#include <windows.h>
#include <stdio.h>

int main(int count, char **words) {
    STARTUPINFOA startup = {sizeof startup};
    PROCESS_INFORMATION child;
    if (count != 2 || !CreateProcessA(NULL, getenv("SPAWN"), NULL, NULL, TRUE, 0, NULL, NULL, &startup, &child)) return 99;
    FILE *file = fopen(words[1], "w");
    fprintf(file, "%lu\n", child.dwProcessId);
    fclose(file);
    DWORD status = 99;
    WaitForSingleObject(child.hProcess, INFINITE);
    GetExitCodeProcess(child.hProcess, &status);
    return status;
}
