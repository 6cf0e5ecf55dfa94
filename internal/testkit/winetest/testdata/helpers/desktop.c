/* Keeps Wine's desktop running until its input ends. The desktop would otherwise be the child of the first program that needs it. */
#include <windows.h>
#include <stdio.h>

int main(void) {
    if (!GetDesktopWindow()) return 1;
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF) continue;
    return 0;
}
